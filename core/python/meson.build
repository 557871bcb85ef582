python_sources = files('code.c', 'layout.c')
