inspect_sources = files(
  'binaries.c',
  'children.c',
  'frame_search.c',
  'inspect.c',
  'instructions.c',
  'machine.c',
  'maps.c',
  'process.c',
  'python.c',
  'sampler.c',
  'steps.c',
  'stopper.c',
  'system_calls.c',
  'unwind.c',
)
inspect = declare_dependency(link_with: static_library('inspect', inspect_sources,
  dependencies: core.partial_dependency(compile_args: true, includes: true)))
