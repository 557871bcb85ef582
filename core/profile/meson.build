core_sources += files(
  'from_snapshot.c',
  'profile.c',
  'summary.c',
  'take.c',
)
