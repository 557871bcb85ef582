# A relative path, so that an installed tree can be moved.
libraries_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / private_libdir,
  check: true).stdout().strip()
supervisor_sources = files(
  'child.c',
  'crashes.c',
  'early_crash.c',
  'environment.c',
  'hang/ending.c',
  'hang/hang_test.c',
  'hang/judge.c',
  'hang/lease.c',
  'main.c',
  'memory_kills.c',
  'messages.c',
  'no_trace.c',
  'process_state.c',
  'supervise.c',
  'supervised.c',
  'worker.c',
)
subdir('stacks')
executable('rankfs-run', supervisor_sources,
  c_args: '-DLIBRARIES_FROM_BINDIR="@0@"'.format(libraries_from_bindir),
  dependencies: [capture, core, rankfs],
  install: true, install_rpath: '$ORIGIN' / libraries_from_bindir / '..')
