host_sources = files('host.c', 'sample_posts.c', 'seal.c', 'spools.c')
