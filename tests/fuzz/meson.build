# The targets are linked only in the build that ./run here makes. Others just compile them.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
if not fuzzing
  static_library('fuzz', 'fuzz.c', 'fuzz_names.c', 'fuzz_native.c', 'fuzz_probe.c',
    'fuzz_reader.c', c_args: '-DREADER=kineto_reader',
    dependencies: core.partial_dependency(compile_args: true, includes: true))
  subdir_done()
endif

parsers = declare_dependency(sources: 'fuzz.c', dependencies: core, link_args: '-fsanitize=fuzzer')

fuzzers = [
  executable('fuzz_names', 'fuzz_names.c', dependencies: parsers),
  executable('fuzz_native', 'fuzz_native.c', dependencies: parsers,
    link_args: '-Wl,--wrap=checksum_holds'),
  executable('fuzz_probe', 'fuzz_probe.c', dependencies: parsers),
]
foreach name : ['kineto', 'execution_trace', 'param', 'flight_recorder', 'flight_recorder_pickle',
    'parsec', 'jsonl']
  fuzzers += executable('fuzz_' + name, 'fuzz_reader.c', c_args: '-DREADER=' + name + '_reader',
    dependencies: parsers)
endforeach
alias_target('fuzzers', fuzzers)
