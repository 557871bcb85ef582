library_sources += files(
  'launch.c',
  'launcher.c',
  'membership.c',
  'process.c',
  'stale_run.c',
)
