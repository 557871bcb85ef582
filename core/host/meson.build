host_sources = files('host.c', 'sample_posts.c', 'seal.c', 'slots.c', 'spools.c')
