loops_guide = custom_target(
  input: files('../../scripts/markdown_code.py', '../../docs/guide/loops.md'),
  output: 'loops.inc',
  command: [find_program('python3'), '@INPUT@', 'c'],
  capture: true,
)

criterion_tests += executable(
  'loops',
  files(
    'done_on.c',
    'done_on_shutdown.c',
    'expedite.c',
    'fixtures.c',
    'guide.c',
    'handshake.c',
    'sizes.c',
    'suspended.c',
    'system_calls.c',
    'turns.c',
  ),
  loops_guide,
  c_args: '-Wno-unused-parameter', # The guide's callbacks have some.
  dependencies: [
    chime_dep,
    fixtures_dep,
    process_dep,
    dependency('libevent_core'),
    dependency('libseccomp'),
    dependency('libuv'),
  ],
)

criterion_tests += executable(
  'loop_hangs',
  'hangs.c',
  link_args: '-Wl,--wrap=timerfd_settime,--wrap=clock_gettime',
  dependencies: [chime_static_dep, support_dep],
)
