core_sources += files('line.c', 'listing.c', 'run.c', 'source.c', 'stream.c',
  'summary.c', 'version.c')
subdir('native')
subdir('foreign')
