library_sources += files('computing.c', 'lifetime.c', 'notices.c', 'periods.c', 'progress.c', 'runtimes.c', 'watch.c')
