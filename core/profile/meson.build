core_sources += files(
  'from_events.c',
  'profile.c',
  'summary.c',
  'take.c',
)
