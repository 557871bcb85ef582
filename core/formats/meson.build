core_sources += files('line.c', 'listing.c', 'open_spans.c', 'run.c', 'source.c', 'stream.c',
  'summary.c')
subdir('native')
subdir('foreign')
