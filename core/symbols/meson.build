core_sources += files(
  'names.c',
  'naming.c',
  'object.c',
  'place.c',
  'source.c',
)
core_dependencies += [dependency('libdw'), dependency('libelf'), cc.find_library('iberty')]
