callsite_sources = files('sites.c')
