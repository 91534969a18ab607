criterion_tests += executable(
  'slack',
  files('config.c', 'leaps.c', 'never_early.c', 'wakeups.c'),
  link_args: '-Wl,--wrap=clock_gettime',
  dependencies: [chime_static_dep, support_dep],
)

# One file of the runtime, on a simulated machine. The library is there for the tests' main().
criterion_tests += executable(
  'cheap_clock',
  files('cheap_clock.c', 'machine.c', '../../runtime/sys/clock.c'),
  c_args: [
    '-include', meson.current_source_dir() / 'machine.h',
    '-DCHIME_COUNTER=machine_read_counter()',
    '-DCHIME_CLOCK_SOURCE_FILE=machine.clock_source_file',
    '-fno-lto', # --wrap does not work on bytecode.
  ],
  link_args: '-Wl,--wrap=clock_gettime',
  include_directories: runtime_include,
  dependencies: [chime_dep, support_dep],
)
