library_sources += files('duties.c', 'helper.c', 'lifecycle.c')
