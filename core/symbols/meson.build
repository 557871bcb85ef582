core_sources += files(
  'lines.c',
  'sites.c',
)
core_dependencies += [dependency('libdw'), dependency('libelf')]
