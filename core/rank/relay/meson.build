library_sources += files('board.c', 'relay.c')
