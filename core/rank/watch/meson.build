library_sources += files('notices.c', 'periods.c', 'progress.c', 'runtimes.c', 'watch.c')
