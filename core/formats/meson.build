core_sources += files('line.c', 'listing.c', 'run.c', 'source.c', 'stream.c', 'version.c')
subdir('native')
subdir('foreign')
