libfuse = dependency('fuse3', version: '>= 3.2', include_type: 'system', required: get_option('fuse'))
summary('The mount (FUSE)', libfuse.found(), bool_yn: true)

server = []
if libfuse.found()
  # Some releases' headers give a wrong minor version, so it is taken from pkg-config.
  server_library = static_library('server',
    'filesystem.c', 'inodes.c', 'mountpoint.c', 'operations.c', 'prefetch.c', 'server.c',
    c_args: [
      '-DLIBFUSE_MINOR=' + libfuse.version().split('.')[1],
      '-DFUSE_USE_VERSION=' + (libfuse.version().version_compare('>= 3.12') ? '312' : '32')],
    dependencies: [core, libfuse])
  server = declare_dependency(link_with: server_library, compile_args: '-DHAVE_FUSE',
    include_directories: '..')
endif
