support_deps = [dependency('criterion'), dependency('threads')]

# Links no chime of its own: each executable picks chime_dep or chime_static_dep.
support_dep = declare_dependency(
  link_whole: static_library(
    'support',
    files('gate.c', 'main.c', 'pools.c', 'recorder.c', 'wait.c'),
    dependencies: [support_deps, chime_dep.partial_dependency(includes: true)],
  ),
  include_directories: include_directories('..'),
  dependencies: support_deps,
)
