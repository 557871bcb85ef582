host_sources = files('host.c', 'seal.c', 'spools.c')
