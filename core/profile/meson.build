core_sources += files(
  'flame.c',
  'from_events.c',
  'hotspots.c',
  'moved_rows.c',
  'profile.c',
  'run_setup.c',
  'take.c',
)
