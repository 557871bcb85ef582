library_sources += files('computing.c', 'notices.c', 'periods.c', 'progress.c', 'runtimes.c', 'watch.c')
