library_sources += files('guest.c', 'heap.c', 'wakeup.c')
container_sources = files('containers.c')
cxx_exception_sources = files('cxx_exception.c')
rebind_sources = files('rebind.c')

# For each library whose code runs on the helper thread: see heap.h.
own_heap = declare_dependency(
  link_whole: static_library('allocation', 'allocation.c', include_directories: includes, pic: true),
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=qsort')
