subdir('support')

# Each folder adds its Criterion executables, which depend on support_dep, to this list.
criterion_tests = []

subdir('behaviour')
subdir('slack')
subdir('groups')
subdir('host')
subdir('loops')
subdir('internal')
subdir('faults')
subdir('port')

foreach program : criterion_tests
  foreach backend : ['uring', 'futex']
    test(
      program.name() + '-' + backend,
      program,
      suite: backend,
      timeout: 300,
      env: {
        'CHIME_BACKEND': backend,
        # Without these, Criterion counts a test with a leak or undefined behaviour as passed.
        'ASAN_OPTIONS': 'abort_on_error=1',
        'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
      },
    )
  endforeach
endforeach
