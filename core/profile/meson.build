core_sources += files(
  'event_call.c',
  'from_events.c',
  'profile.c',
  'summary.c',
  'take.c',
)
