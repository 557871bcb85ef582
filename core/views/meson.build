core_sources += files(
  'access.c',
  'columns.c',
  'control.c',
  'document.c',
  'dumps.c',
  'profile.c',
  'reports.c',
  'rolling_text.c',
  'runs.c',
  'status.c',
  'survey.c',
  'tree.c',
)
