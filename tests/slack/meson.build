criterion_tests += executable(
  'slack',
  files('config.c', 'leaps.c', 'never_early.c', 'wakeups.c'),
  link_args: '-Wl,--wrap=clock_gettime',
  dependencies: [chime_static_dep, support_dep],
)
