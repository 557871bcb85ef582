generated = {}
foreach what : ['entries', 'wrappers']
  generated += {what: custom_target(what,
    input: ['generate.py', 'calls.table'],
    output: what + '.c',
    command: [find_program('python3'), '@INPUT0@', what, '@INPUT1@', '@OUTPUT@'])}
endforeach

interposer_sources = files(
  'collective.c',
  'construct.c',
  'datatypes.c',
  'epoch.c',
  'events.c',
  'fatal.c',
  'lifecycle.c',
  'lookup.c',
  'point.c',
  'requests.c',
  'window.c',
  'wrapper.c',
)

mpis = {}
foreach family, package : {'mpich': 'mpich', 'openmpi': 'ompi-c'}
  mpi = dependency(package, method: 'pkg-config', include_type: 'system', required: get_option(family))
  summary(family, mpi, section: 'MPI interposers')
  if mpi.found()
    mpis += {family: mpi}
    rank_modules += {family: {
      'sources': interposer_sources + tracker_sources + [generated['wrappers']],
      'dependencies': [mpi.partial_dependency(compile_args: true, includes: true), rankfs, own_heap, store],
      'c_args': ['-fexceptions', '-fno-plt'],
      # GCC takes MPICH's MPI_STATUSES_IGNORE, which is the address 1, for an array of no size.
      'link_args': cc.get_supported_arguments('-Wno-stringop-overflow'),
      # So that the hooks of quick calls can be inlined. It is most of the time that a build takes.
      'override_options': get_option('optimization') in ['0', 'g', '1'] ? [] : ['b_lto=true'],
    }}
  endif
endforeach
