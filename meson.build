project('rankfs', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64',
  '-DRANKFS_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  language: 'c')

if host_machine.endian() != 'little'
  error('rankfs stores traces in little-endian order and builds only on such machines')
endif

includes = include_directories('include', 'core')
threads = dependency('threads')
# Before glibc 2.34 these are libraries of their own.
add_project_dependencies(threads, dependency('dl'), language: 'c')
# Only the header is used, so that librankfs needs nothing but libc.
xxhash = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)

subdir('include')
subdir('core')
subdir('fs')
subdir('core/commands')
subdir('conf')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
