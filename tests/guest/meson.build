guest_dep = declare_dependency(
  link_whole: static_library(
    'guest',
    files('child.c', 'exercise.c', 'process.c'),
    dependencies: [
      support_dep.partial_dependency(compile_args: true, includes: true),
      chime_dep.partial_dependency(includes: true),
    ],
  ),
  link_args: '-Wl,--wrap=criterion_send_assert',
  dependencies: support_dep,
)

criterion_tests += executable(
  'guest',
  files(
    'affinity.c',
    'bounds.c',
    'fork.c',
    'memory.c',
    'namespaces.c',
    'quotas.c',
    'sandbox.c',
    'signals.c',
    'traces.c',
  ),
  link_args: '-Wl,--wrap=sched_getaffinity',
  dependencies: [chime_static_dep, guest_dep],
)

criterion_tests += executable(
  'generations',
  'generations.c',
  dependencies: [small_pass_dep, support_dep],
)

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

executable('limits', 'limits.c', dependencies: [chime_dep, guest_dep], build_by_default: false)
