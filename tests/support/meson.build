support_deps = [dependency('criterion'), dependency('threads')]

# For libraries of test code. They link no chime: each executable picks chime_dep or chime_static_dep.
support_headers = declare_dependency(
  # Optimising a test takes longer than it saves. The library under test is still optimised.
  compile_args: '-O0',
  include_directories: [public_include, include_directories('..')],
  dependencies: support_deps,
)

support_dep = declare_dependency(
  link_whole: static_library(
    'support',
    files('gate.c', 'main.c', 'pools.c', 'recorder.c', 'wait.c'),
    dependencies: support_headers,
  ),
  dependencies: support_headers,
)

# What process.h declares.
process_dep = declare_dependency(
  link_whole: static_library(
    'process',
    files('child.c', 'exercise.c', 'process.c'),
    dependencies: support_headers,
  ),
  link_args: '-Wl,--wrap=criterion_send_assert',
  dependencies: support_dep,
)
