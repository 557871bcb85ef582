# A relative path, so that an installed tree can be moved.
libraries_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / private_libdir,
  check: true).stdout().strip()
capture_sources = files('capture.c')
supervisor_sources = capture_sources + files(
  'attach/attach.c',
  'attach/find_ranks.c',
  'attach/processes.c',
  'attach/progress.c',
  'attach/refusal.c',
  'attach/watch.c',
  'child.c',
  'crash/early_crash.c',
  'crash/rank_crash.c',
  'hang/late_starts.c',
  'hang/lease.c',
  'hang/watchdog.c',
  'job_log.c',
  'main.c',
  'sampler_worker.c',
  'supervise.c',
  'supervised.c',
  'untraced.c',
  'worker.c',
)
executable('rankfs-run', supervisor_sources,
  c_args: '-DLIBRARIES_FROM_BINDIR="@0@"'.format(libraries_from_bindir),
  dependencies: [sampling, core, rankfs],
  install: true, install_rpath: '$ORIGIN' / libraries_from_bindir / '..')
