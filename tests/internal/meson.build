# The tests that know the runtime's insides: its headers, its functions, racy points or knobs.
criterion_tests += executable(
  'stalls',
  files(
    'head_start.c',
    'stalls.c',
    'stalls_bounds.c',
    'stalls_cache.c',
    'stalls_fairness.c',
    'stalls_loops.c',
    'stalls_members.c',
  ),
  runtime_sources,
  # --wrap does not work on bytecode.
  c_args: [runtime_args, '-DCHIME_CHAOS', '-fno-lto'],
  # It is a build of the runtime for a few seconds of tests.
  override_options: ['optimization=0'],
  link_args: '-Wl,--wrap=queue_take_arrivals,--wrap=parker_wait',
  include_directories: runtime_include,
  dependencies: [runtime_deps, fixtures_dep],
)

# The parts of runtime/sys that are called directly.
criterion_tests += executable(
  'sys',
  files('affinity.c', 'quotas.c', 'rings.c', '../host/filter.c'),
  link_args: '-Wl,--wrap=sched_getaffinity,--wrap=io_uring_enter',
  dependencies: [chime_static_dep, process_dep, dependency('libseccomp')],
)

criterion_tests += executable(
  'back_off',
  files('back_off.c', 'no_timed_sleep.c'),
  link_args: '-Wl,--wrap=parker_wait',
  dependencies: [chime_static_dep, fixtures_dep],
)

criterion_tests += executable(
  'generations',
  'generations.c',
  dependencies: [small_pass_dep, support_dep],
)

# One file of the runtime, on a simulated machine. The library is there for the tests' main().
criterion_tests += executable(
  'cheap_clock',
  files('cheap_clock.c', 'fake_counter.c', '../../runtime/sys/cheap_clock.c'),
  c_args: [
    '-include', meson.current_source_dir() / 'fake_counter.h',
    '-DCHIME_COUNTER=machine_read_counter()',
    '-DCHIME_CLOCK_SOURCE_FILE=machine.clock_source_file',
    '-fno-lto', # --wrap does not work on bytecode.
  ],
  link_args: '-Wl,--wrap=clock_gettime',
  include_directories: runtime_include,
  dependencies: [chime_dep, support_dep],
)
