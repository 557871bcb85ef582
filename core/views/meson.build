core_sources += files(
  'access.c',
  'columns.c',
  'control.c',
  'dumps.c',
  'profile.c',
  'reports.c',
  'runs.c',
  'stacks.c',
  'status.c',
  'text_streams.c',
  'tree.c',
)
