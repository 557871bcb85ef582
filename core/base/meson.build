base_sources = files('buffer.c', 'duration.c', 'file.c', 'log.c', 'proc.c', 'ranks.c', 'signals.c', 'table.c', 'task.c', 'text.c')
