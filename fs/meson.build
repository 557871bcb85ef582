command_line = static_library('command_line', 'mountpoint.c', 'options.c', dependencies: core)

libfuse = dependency('fuse3', version: '>= 3.2', include_type: 'system', required: get_option('fuse'))
server = []
if libfuse.found()
  # Some releases' headers give a wrong minor version, so it is taken from pkg-config.
  server = declare_dependency(compile_args: '-DHAVE_FUSE', link_with: static_library('server',
    'filesystem.c', 'inodes.c', 'operations.c', 'prefetch.c', 'server.c',
    c_args: [
      '-DLIBFUSE_MINOR=' + libfuse.version().split('.')[1],
      '-DFUSE_USE_VERSION=' + (libfuse.version().version_compare('>= 3.12') ? '312' : '32')],
    link_with: command_line, dependencies: [core, libfuse]))
endif
summary('The mount (FUSE)', libfuse.found(), bool_yn: true)

executable('rankfs-cat', 'cat.c', 'omissions.c', link_with: command_line, dependencies: core,
  install: true)
executable('rankfs', 'main.c', 'prune.c', link_with: command_line, dependencies: [core, server],
  install: true)

if libfuse.found()
  sbin = get_option('sbindir')
  executable('mount.rankfs', 'mount_helper.c', dependencies: [core, server],
    install: true, install_dir: sbin)
  executable('umount.rankfs', 'umount_helper.c', link_with: command_line, dependencies: store,
    install: true, install_dir: sbin)
  install_symlink('mount.fuse.rankfs', pointing_to: 'mount.rankfs', install_dir: sbin)
endif
