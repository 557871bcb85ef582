base_sources = files('buffer.c', 'control_group.c', 'file.c', 'log.c', 'proc.c', 'ranks.c', 'table.c',
  'task.c', 'text.c')
