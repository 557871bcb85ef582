core_sources += files(
  'attempts.c',
  'catalog.c',
  'control.c',
  'files.c',
  'index.c',
  'native_run.c',
  'observation.c',
  'rank.c',
  'render.c',
  'segment.c',
  'segment_stream.c',
  'template.c',
)
