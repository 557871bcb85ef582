python_sources = files('frames.c', 'layout.c')
