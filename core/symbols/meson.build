core_sources += files(
  'names.c',
  'object.c',
  'owner.c',
  'place.c',
  'source.c',
)
core_dependencies += [dependency('libdw'), dependency('libelf'), cc.find_library('iberty')]
core_sources += files('../store/stacks.c', '../stacks/groups.c', '../stacks/rank_stacks.c',
  '../stacks/sites.c', '../stacks/text.c', '../views/stacks.c')
