rank_modules += {'preload': {
  'sources': files('mpi_loader.c', '../../base/buffer.c', '../../store/channel.c') + [generated['entries']],
  'include_directories': includes,
  'dependencies': threads,
  'c_args': '-g1', # full debug information for 1,800 one-line functions only slows the build
  # It is loaded into shells and whatever else a job starts, which have no sanitizer's runtime.
  'override_options': ['b_sanitize=none'],
}}
