libfuse = dependency('fuse3', version: '>= 3.2', include_type: 'system')
# Some releases' headers give a wrong minor version.
fuse = declare_dependency(dependencies: libfuse, compile_args: [
  '-DLIBFUSE_MINOR=' + libfuse.version().split('.')[1],
  '-DFUSE_USE_VERSION=' + (libfuse.version().version_compare('>= 3.12') ? '312' : '32')])

# rankfs-cat is for hosts without FUSE, so it does not link libfuse.
command_line = static_library('command_line', 'mountpoint.c', 'options.c', dependencies: core)
server = static_library('server',
  'filesystem.c', 'inodes.c', 'operations.c', 'prefetch.c', 'server.c',
  link_with: command_line, dependencies: [core, fuse])

executable('rankfs-cat', 'cat.c', 'omissions.c', link_with: command_line, dependencies: core,
  install: true)
executable('rankfs', 'main.c', 'prune.c', link_with: server, dependencies: core, install: true)

sbin = get_option('sbindir')
executable('mount.rankfs', 'mount_helper.c', link_with: server, dependencies: core,
  install: true, install_dir: sbin)
executable('umount.rankfs', 'umount_helper.c', link_with: command_line, dependencies: store,
  install: true, install_dir: sbin)
install_symlink('mount.fuse.rankfs', pointing_to: 'mount.rankfs', install_dir: sbin)
