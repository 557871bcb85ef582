callsite_sources = files('callers.c', 'python_callers.c', 'sites.c')
