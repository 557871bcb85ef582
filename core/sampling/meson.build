sampling_sources = files(
  'code.c',
  'crowding.c',
  'family.c',
  'pace.c',
  'sampling.c',
  'tally.c',
  'thread.c',
)
sampling = declare_dependency(dependencies: inspect,
  link_with: static_library('sampling', sampling_sources,
    dependencies: core.partial_dependency(compile_args: true, includes: true)))
