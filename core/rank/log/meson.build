library_sources += files(
  'clock.c',
  'log_writer.c',
  'rings.c',
  'segment.c',
  'trace.c',
  'types.c',
)
