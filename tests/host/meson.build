criterion_tests += executable(
  'host',
  files(
    'cancellation.c',
    'descriptors.c',
    'filter.c',
    'ids.c',
    'inheritance.c',
    'locked_memory.c',
    'rings.c',
    'seccomp.c',
    'stacks.c',
    'thread_limit.c',
  ),
  c_args: '-DGUIDE="@0@"'.format(meson.project_source_root() / 'docs' / 'guide' / 'process.md'),
  link_args: '-Wl,--wrap=pthread_create,--wrap=pthread_atfork,--wrap=io_uring_enter',
  dependencies: [chime_static_dep, guest_dep, dependency('libseccomp')],
)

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
