library_sources += files('helper.c', 'loop.c')
