library_sources += files(
  'clock.c',
  'log_writer.c',
  'rings.c',
  'segment.c',
  'spool_file.c',
  'syncer.c',
  'trace.c',
  'types.c',
)
