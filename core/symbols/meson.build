core_sources += files(
  'names.c',
  'object.c',
  'place.c',
  'source.c',
)
core_dependencies += [dependency('libdw'), dependency('libelf'), cc.find_library('iberty')]
