core_sources += files(
  'drawing.c',
  'export.c',
  'messages.c',
  'plan.c',
  'rank_input.c',
  'report/charts.c',
  'report/html.c',
  'report/report.c',
  'tracks.c',
)
