capture_sources = files(
  'binaries.c',
  'capture.c',
  'machine.c',
  'maps.c',
  'naming.c',
  'process.c',
  'python.c',
  'python_runtime.c',
  'sample.c',
  'system_calls.c',
  'threads.c',
  'unwind.c',
)
capture = declare_dependency(link_with: static_library('capture', capture_sources,
  dependencies: core.partial_dependency(compile_args: true, includes: true)))
