base_sources = files('buffer.c', 'file.c', 'log.c', 'proc.c', 'ranks.c', 'table.c', 'task.c', 'text.c')
