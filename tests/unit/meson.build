# Each NAME is one Check program, made from test_NAME.c.
unit_tests = [
  'decimal',
  'silence',
  'host_file',
  'store',
  'slowness',
  'log',
  'moved_rows',
  'paths',
  'prefixes',
  'text',
]

unit_support = declare_dependency(
  link_with: static_library('unit', 'support.c', dependencies: [core, dependency('check')]),
  dependencies: [core, dependency('check')])

foreach name : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_support),
    suite: 'unit', timeout: 300,
    env: {'RANKFS_TEST_FIXTURES': meson.project_source_root() / 'tests/fixtures'})
endforeach

scene = static_library('scene', 'scene.c', dependencies: unit_support)
foreach name : ['deadlocks', 'schedules', 'stalls']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: scene,
    dependencies: unit_support), suite: 'unit', timeout: 300)
endforeach

test('writer', executable('test_writer', 'test_writer.c', dependencies: [unit_support, rankfs]),
  suite: ['unit', 'threads'], timeout: 300)

test('followers', executable('test_followers', 'test_followers.c', dependencies: unit_support),
  suite: ['unit', 'threads'], timeout: 300)

test('computing', executable('test_computing', 'test_computing.c',
    '../../core/rank/launch/process.c', '../../core/rank/watch/computing.c', dependencies: unit_support),
  suite: 'unit', timeout: 300)

test('tracker', executable('test_tracker', 'test_tracker.c', tracker_sources,
    '../../core/rank/watch/periods.c', dependencies: [dependency('check'), rankfs, store]),
  suite: ['unit', 'threads'], timeout: 300)

test('tally', executable('test_tally', 'test_tally.c', dependencies: [sampling, unit_support]),
  suite: 'unit', timeout: 300)

# It reads another process through the kernel, which an emulator cannot stand in for.
test('inspect', executable('test_inspect', 'test_inspect.c', dependencies: [inspect, unit_support]),
  suite: 'host', timeout: 300)
