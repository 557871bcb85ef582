base_sources = files('buffer.c', 'file.c', 'log.c', 'ranks.c', 'table.c', 'text.c')
