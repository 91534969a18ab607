python = find_program('python3')

# Each is [name, script, back ends, further arguments]. Pools with no workers always use futex(2),
# so the scripts that are about the loops alone run once.
both = ['uring', 'futex']
example_tests = [['programs', 'programs.py', both, []]]
foreach server : ['http-server', 'uring-server']
  example_tests += [
    [server + '-requests', 'server_requests.py', both, [server]],
    [server + '-load', 'server_load.py', both, [server]],
    [server + '-idle', 'server_idle.py', ['futex'], [server]],
    [server + '-syscalls', 'server_syscalls.py', ['futex'], [server]],
  ]
endforeach

# Each is given the folder of the programs, and prints a TAP line for every case.
foreach entry : example_tests
  foreach backend : entry[2]
    test(
      'example-@0@-@1@'.format(entry[0], backend),
      python,
      args: ['-B', files(entry[1]), example_folder, entry[3]],
      depends: example_programs,
      env: {'CHIME_BACKEND': backend},
      suite: [backend, 'examples'],
      timeout: 180,
    )
  endforeach
endforeach
