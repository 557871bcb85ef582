# What runs inside a rank's process. It may depend on libc alone.
library_sources = []
subdir('guest')
subdir('launch')
subdir('log')
subdir('relay')
subdir('api')
subdir('watch')
subdir('helper')

# nodelete: its threads and destructors outlive a dlclose.
librankfs = shared_library('rankfs', library_sources,
  version: '1.0.0',
  dependencies: [store, own_heap, dependency('dl')],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'rankfs.map', '-Wl,-z,nodelete'],
  link_depends: 'rankfs.map',
  install: true)
rankfs = declare_dependency(link_with: librankfs, include_directories: includes, dependencies: threads)

import('pkgconfig').generate(
  name: 'rankfs',
  description: 'Records events and pending requests for the rankfs filesystem',
  libraries: ['-L${libdir}', '-lrankfs'])

subdir('callsite')
subdir('tracker')

# The libraries that rankfs-run has a process load, by name. They find each other in one folder.
rank_modules = {}
subdir('mpi')
subdir('torch')
subdir('preload')
subdir('autorun')
foreach name, module : rank_modules
  shared_module('rankfs-' + name, kwargs: module,
    install: true, install_dir: private_libdir, install_rpath: '$ORIGIN/..')
endforeach
