# The model, which the fuzzers link too.
model_dep = declare_dependency(
  link_with: static_library(
    'model',
    'call_dump.c',
    'call_fork.c',
    'call_gate.c',
    'call_group.c',
    'call_inspect.c',
    'call_loop.c',
    'call_pool.c',
    'call_schedule.c',
    'call_self.c',
    'call_suspend.c',
    'call_task.c',
    'call_wait.c',
    'callbacks.c',
    'frame.c',
    'gate.c',
    'group.c',
    'model.c',
    'observe.c',
    'observe_group.c',
    'order.c',
    'play.c',
    'script.c',
    'stats.c',
    'trace.c',
    'turn.c',
    include_directories: public_include,
  ),
  include_directories: include_directories('..'),
  dependencies: dependency('threads'),
)

if get_option('tests')
  property = executable('property', 'main.c', dependencies: [model_dep, chime_dep])
  foreach backend : ['uring', 'futex']
    test(
      'property-' + backend,
      property,
      suite: backend,
      timeout: 300,
      env: {'CHIME_BACKEND': backend},
    )
  endforeach

  # The size of a pass has nothing to do with how workers sleep, so one back end will do.
  test(
    'property-small-pass',
    executable(
      'property-small-pass',
      files('main.c', '../internal/no_timed_sleep.c'),
      link_args: '-Wl,--wrap=parker_wait',
      dependencies: [model_dep, small_pass_dep],
    ),
    args: ['1500', '3001'],
    suite: 'futex',
    timeout: 300,
    env: {'CHIME_BACKEND': 'futex'},
  )
endif
