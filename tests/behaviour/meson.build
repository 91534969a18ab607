criterion_tests += executable(
  'behaviour',
  files(
    'version.c',
  ),
  dependencies: [chime_dep, support_dep],
)
