core_sources += files(
  'drawing.c',
  'export.c',
  'messages.c',
  'plan.c',
  'rank_input.c',
  'report/charts.c',
  'report/flame_graph.c',
  'report/html.c',
  'report/report.c',
  'report/time_axis.c',
  'tracks.c',
)
