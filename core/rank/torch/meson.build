# Python finds these through the preloaded library. It also reports mpi4py's exceptions with them.
subdir('site-packages')
python_preload_sources = files('preload.c')

if add_languages('cpp', native: false, required: get_option('pytorch'))
  rank_modules += {'torch': {
    'sources': tracker_sources + files(
      'call_types.c',
      'calls.c',
      'entries.cpp',
      'events.c',
      'gpu.c',
      'groups.c',
      'hooks.c',
      'lifecycle.c',
      'methods.c',
      'pending.c',
      'reported.c',
      'tensors.c',
    ),
    'dependencies': [rankfs, store, own_heap, dependency('dl')],
    'c_args': '-fexceptions', # libtorch throws through the hooks
    'cpp_args': ['-std=c++17', '-fvisibility=hidden', '-fno-rtti'],
  }}
endif
