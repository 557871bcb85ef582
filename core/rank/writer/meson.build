writer_sources = files(
  'board.c',
  'clock.c',
  'dumps.c',
  'duties.c',
  'guest.c',
  'heap.c',
  'helper.c',
  'last_thread.c',
  'launch.c',
  'launcher.c',
  'lifecycle.c',
  'log_writer.c',
  'membership.c',
  'notices.c',
  'periods.c',
  'process.c',
  'progress.c',
  'recorder.c',
  'relay.c',
  'requests.c',
  'rings.c',
  'runtimes.c',
  'segment.c',
  'spans.c',
  'spool_file.c',
  'stale_run.c',
  'syncer.c',
  'trace.c',
  'types.c',
  'wakeup.c',
  'watch.c',
)

# For each library whose code runs on the helper thread: see heap.h.
own_heap = declare_dependency(
  link_whole: static_library('allocation', 'allocation.c', include_directories: includes, pic: true),
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=qsort')

# nodelete: its threads and destructors outlive a dlclose.
librankfs = shared_library('rankfs', writer_sources,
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
