library_sources += files('post_file.c', 'relay.c')
