criterion_tests += executable(
  'behaviour',
  files(
    'arguments.c',
    'backlog.c',
    'callbacks.c',
    'calls.c',
    'cancel.c',
    'clocks.c',
    'create.c',
    'crowds.c',
    'fd.c',
    'fixtures.c',
    'growth.c',
    'hooks.c',
    'large.c',
    'memory.c',
    'on_full.c',
    'order.c',
    'outcomes.c',
    'periodic.c',
    'progress.c',
    'queue.c',
    'races.c',
    'reset.c',
    'retirement.c',
    'reusable.c',
    'run.c',
    'schedule.c',
    'shutdown.c',
    'shutdown_now.c',
    'sizes.c',
    'sleeping.c',
    'spread.c',
    'stats.c',
    'stop.c',
    'threads.c',
    'version.c',
  ),
  dependencies: [chime_dep, support_dep],
)

criterion_tests += executable(
  'clock_steps',
  'clock_steps.c',
  link_args: '-Wl,--wrap=clock_gettime',
  dependencies: [chime_static_dep, support_dep],
)

criterion_tests += executable('fences', 'fences.c', dependencies: [chime_static_dep, support_dep])

criterion_tests += executable(
  'stalls',
  [
    'stalls.c',
    'stalls_latched.c',
    'head_start.c',
    'calls.c',
    'fixtures.c',
    'threads.c',
    runtime_sources,
  ],
  # --wrap does not work on bytecode.
  c_args: [runtime_args, latch_knob_args, '-DCHIME_CHAOS', '-fno-lto'],
  link_args: '-Wl,--wrap=filing_take_arrivals,--wrap=claim_warm_up,--wrap=park_wait',
  include_directories: runtime_include,
  dependencies: [runtime_deps, support_dep],
)
