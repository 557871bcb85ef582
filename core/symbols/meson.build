core_sources += files(
  'call.c',
  'names.c',
  'naming.c',
  'object.c',
  'place.c',
  'source.c',
)
core_dependencies += [dependency('libdw'), dependency('libelf'), cc.find_library('iberty')]
