# A relative path, so that an installed tree can be moved.
libraries_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / private_libdir,
  check: true).stdout().strip()
executable('rankfs-run', 'main.c', 'child.c', 'sealing.c', 'stuck_exit.c',
  c_args: '-DLIBRARIES_FROM_BINDIR="@0@"'.format(libraries_from_bindir),
  dependencies: store,
  install: true)
