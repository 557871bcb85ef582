# What runs inside a rank's process. It may depend on libc alone.
subdir('writer')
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
