python_sources = files('exception.c', 'frames.c', 'layout.c', 'traceback.c')
