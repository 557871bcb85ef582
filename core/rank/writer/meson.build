writer_sources = files(
  'clock.c',
  'dumps.c',
  'guest.c',
  'helper.c',
  'last_thread.c',
  'launch.c',
  'launcher.c',
  'lifecycle.c',
  'log_writer.c',
  'membership.c',
  'periods.c',
  'process.c',
  'notices.c',
  'progress.c',
  'recorder.c',
  'requests.c',
  'rings.c',
  'runtimes.c',
  'segment.c',
  'stale_run.c',
  'syncer.c',
  'trace.c',
  'types.c',
  'wakeup.c',
  'watch.c',
)

# nodelete: its threads and destructors outlive a dlclose.
librankfs = shared_library('rankfs', writer_sources,
  version: '1.0.0',
  dependencies: store,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'rankfs.map', '-Wl,-z,nodelete'],
  link_depends: 'rankfs.map',
  install: true)
rankfs = declare_dependency(link_with: librankfs, include_directories: includes, dependencies: threads)

import('pkgconfig').generate(
  name: 'rankfs',
  description: 'Records events and pending requests for the rankfs filesystem',
  libraries: ['-L${libdir}', '-lrankfs'])
