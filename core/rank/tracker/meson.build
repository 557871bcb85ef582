# Compiled into each runtime's module, where the common path of a call can be inlined.
tracker_sources = callsite_sources + container_sources + cxx_exception_sources + rebind_sources + files(
  'call.c',
  'channels.c',
  'comms.c',
  'describe.c',
  'exceptions.c',
  'operation.c',
  'polling.c',
  'profile.c',
  'requests.c',
  'stretches.c',
  'thread.c',
  'thread_list.c',
  'throws.c',
  'totals.c',
  'tracker.c',
  'unfreed.c',
)
