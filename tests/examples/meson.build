python = find_program('python3')

# Each is given the folder of the programs, and prints a TAP line for every case.
foreach name : ['programs', 'server_requests', 'server_load']
  foreach backend : ['uring', 'futex']
    test(
      'example-@0@-@1@'.format(name.replace('_', '-'), backend),
      python,
      args: ['-B', files(name + '.py'), example_folder],
      depends: example_programs,
      env: {'CHIME_BACKEND': backend},
      suite: [backend, 'examples'],
      timeout: 180,
    )
  endforeach
endforeach
