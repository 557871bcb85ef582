core_sources += files(
  'access.c',
  'columns.c',
  'control.c',
  'document.c',
  'dumps.c',
  'journal.c',
  'reports.c',
  'status.c',
  'survey.c',
  'tree.c',
)
