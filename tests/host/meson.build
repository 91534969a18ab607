process_guide = custom_target(
  input: files('../../scripts/markdown_code.py', '../../docs/guide/process.md'),
  output: 'process.inc',
  command: [find_program('python3'), '@INPUT@', 'c'],
  capture: true,
)

criterion_tests += executable(
  'host',
  files(
    'blocked_workers.c',
    'cancellation.c',
    'descriptors.c',
    'filter.c',
    'fork.c',
    'ids.c',
    'inheritance.c',
    'limits.c',
    'locked_memory.c',
    'memory.c',
    'namespaces.c',
    'resources.c',
    'sandbox.c',
    'seccomp.c',
    'signals.c',
    'thread_limit.c',
  ),
  process_guide,
  c_args: '-DGUIDE="@0@"'.format(meson.project_source_root() / 'docs' / 'guide' / 'process.md'),
  link_args: '-Wl,--wrap=pthread_create,--wrap=pthread_atfork',
  dependencies: [chime_static_dep, process_dep, dependency('libseccomp'), cc.find_library('m')],
)

# A program of its own, since its thread-local data would be in every other test's threads.
criterion_tests += executable('stacks', 'stacks.c', dependencies: [chime_dep, support_dep])

plugins = []
foreach name : ['one', 'other']
  plugins += shared_module(
    'plugin-' + name,
    'plugin.c',
    include_directories: public_include,
    link_with: chime_static,
    link_args: ['-Wl,--exclude-libs=ALL', '-Wl,-z,nodelete'],
  )
endforeach

plugin_host = executable(
  'plugin_host',
  'plugin_host.c',
  dependencies: [dependency('dl'), dependency('threads')],
)
foreach backend : ['auto', 'futex']
  test('plugins-' + backend, plugin_host, args: plugins, env: {'CHIME_BACKEND': backend})
endforeach

test('uses-io_uring', executable('uses_uring', 'uses_uring.c', dependencies: chime_dep))

test(
  'unload',
  executable(
    'unload',
    'unload.c',
    include_directories: public_include,
    dependencies: [dependency('dl'), dependency('threads')],
  ),
  args: chime_shared,
)

test('imports', find_program('imports.sh'), args: chime_shared)

# For ./dev limits.
executable(
  'full_size',
  'full_size.c',
  dependencies: [chime_dep, process_dep],
  build_by_default: false,
)
