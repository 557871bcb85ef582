private_libdir = get_option('libdir') / 'rankfs'

# Used everywhere.
subdir('base')
subdir('store')
subdir('host')
subdir('protocol')
subdir('python')
store = declare_dependency(
  link_with: static_library('store', base_sources, store_sources, host_sources, protocol_sources,
    python_sources, 'symbols/own_code.c', 'symbols/owner.c',
    include_directories: includes, dependencies: [threads, xxhash], pic: true),
  include_directories: includes,
  dependencies: [threads, xxhash])

subdir('rank')

# What reads traces. Each folder adds its sources and libraries.
core_sources = []
core_dependencies = [store]
subdir('json')
subdir('formats')
subdir('symbols')
subdir('stacks')
subdir('torch_events')
subdir('profile')
subdir('diagnosis')
subdir('export')
subdir('views')
subdir('setup')
# Linked whole, so that two modules that define one name are an error.
core = declare_dependency(
  link_whole: static_library('core', core_sources, dependencies: core_dependencies),
  dependencies: core_dependencies)

subdir('inspect')
subdir('sampling')
subdir('supervisor')
