core_sources += files(
  'children.c',
  'groups.c',
  'rank_stacks.c',
  'sites.c',
  'text.c',
)
