core_sources += files(
  'from_events.c',
  'profile.c',
  'take.c',
)
