torture_sources = files(
  'audit.c',
  'callbacks.c',
  'churn.c',
  'crowd.c',
  'forks.c',
  'freeze.c',
  'gates.c',
  'group_audit.c',
  'group_moves.c',
  'group_round.c',
  'home.c',
  'inside.c',
  'job.c',
  'loop.c',
  'main.c',
  'member.c',
  'member_callbacks.c',
  'moves.c',
  'purges.c',
  'quiet.c',
  'random.c',
  'report.c',
  'round.c',
  'runners.c',
  'scene.c',
  'stalls.c',
  'suspensions.c',
  'waits.c',
)

torture = executable('torture', torture_sources, dependencies: chime_static_dep)

# The same objects, on a runtime that dawdles at its racy points, whose slots wear out, and whose
# refills are so small that most are incomplete.
executable(
  'torture-chaos',
  runtime_sources,
  objects: torture.extract_all_objects(recursive: false),
  c_args: [runtime_args, small_pass_args, '-DCHIME_CHAOS', '-DCHIME_GENERATION_BITS=8'],
  include_directories: runtime_include,
  dependencies: runtime_deps,
)
