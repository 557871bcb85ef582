core_sources += files('config.c', 'locks.c', 'options.c')
inih = dependency('inih')
core_dependencies += inih
# Debian's inih lets a program choose the longest line. Other systems' have about 200 bytes.
if cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih)
  core_dependencies += declare_dependency(compile_args: '-DINIH_HAS_SETTINGS')
endif
