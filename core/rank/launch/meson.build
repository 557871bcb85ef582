library_sources += files(
  'launch.c',
  'membership.c',
  'process.c',
)
