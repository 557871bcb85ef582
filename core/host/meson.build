host_sources = files('host.c', 'provisional.c', 'sample_posts.c', 'seal.c', 'spools.c')
