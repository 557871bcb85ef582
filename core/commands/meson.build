executable('rankfs-cat', 'rankfs_cat.c', dependencies: core, install: true)
executable('rankfs', 'rankfs.c', 'prune.c', dependencies: [core, server], install: true)

if libfuse.found()
  sbin = get_option('sbindir')
  executable('mount.rankfs', 'mount_rankfs.c', dependencies: [core, server],
    install: true, install_dir: sbin)
  executable('umount.rankfs', 'umount_rankfs.c', dependencies: [store, server],
    install: true, install_dir: sbin)
  install_symlink('mount.fuse.rankfs', pointing_to: 'mount.rankfs', install_dir: sbin)
endif
