executable('make_job', 'make_job.c', 'simulated_rank.c', dependencies: [rankfs, store])

executable('stopwatch', 'stopwatch.c', include_directories: includes)

executable('record_bare', 'record_bare.c', include_directories: includes)
executable('record_rankfs', 'record_rankfs.c', dependencies: rankfs)
foreach peer, library : {'otf2': 'otf2', 'lttng': 'lttng-ust'}
  executable('record_' + peer, 'record_' + peer + '.c', include_directories: includes,
    dependencies: dependency(library, required: false, disabler: true))
endforeach

foreach family, mpi : mpis
  executable('pingpong_' + family, 'pingpong.c', dependencies: mpi)
  shared_module('bare_wrapper_' + family, 'bare_wrapper.c', name_prefix: '',
    include_directories: includes, dependencies: mpi)
endforeach
