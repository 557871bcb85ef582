preload_sources = files(
  '../../base/buffer.c',
  '../../base/text.c',
  '../../protocol/channel.c',
  '../../python/traceback.c',
  'connect.c',
  'cxx_exceptions.c',
  'exits.c',
  'faults.c',
  'mpi_loader.c',
  'report.c',
  'signal_stacks.c',
  'start.c',
  'timer_service.c',
)
# Its dlsym must end in a jump, however the rest is optimized.
mpi_absence = static_library('mpi_absence', 'mpi_absence.c',
  c_args: ['-O2', '-foptimize-sibling-calls'], include_directories: includes, pic: true,
  override_options: ['b_sanitize=none'])
rank_modules += {'preload': {
  'sources': preload_sources + cxx_exception_sources + rebind_sources + python_preload_sources +
    [generated['entries']],
  'include_directories': includes,
  'link_whole': mpi_absence,
  'dependencies': threads,
  'link_args': '-Wl,-z,now', # binding a symbol takes more stack than a signal handler may have
  'c_args': '-g1', # full debug information for 1,800 one-line functions only slows the build
  # It is loaded into shells and whatever else a job starts, which have no sanitizer's runtime.
  'override_options': ['b_sanitize=none'],
}}
