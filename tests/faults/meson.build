wraps = []
foreach name : [
  'malloc', 'calloc', 'aligned_alloc', 'free',
  'mmap64', 'munmap', 'mprotect', 'madvise',
  'pthread_create', 'pthread_join', 'pthread_attr_init',
  'pthread_key_create', 'pthread_setspecific', 'pthread_atfork',
  'fopen64', 'eventfd', 'timerfd_create', 'epoll_create1', 'epoll_ctl',
  'io_uring_queue_init', 'io_uring_register_ring_fd',
]
  wraps += '-Wl,--wrap=' + name
endforeach

criterion_tests += executable(
  'faults',
  files(
    'forks.c',
    'groups.c',
    'injector.c',
    'requests.c',
    'scenarios.c',
    'stalls.c',
    'tally.c',
    'wrappers.c',
  ),
  link_args: wraps,
  dependencies: [chime_static_dep, process_dep],
)
