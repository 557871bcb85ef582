core_sources += files(
  'groups.c',
  'rank_stacks.c',
  'sites.c',
  'text.c',
)
