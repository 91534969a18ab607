# Only uring-loop and uring-server use liburing themselves; the linker drops it from the others.
example_deps = [chime_dep, dependency('threads'), dependency('liburing')]

# What the two servers share.
example_http = static_library(
  'example-http',
  'http/connection.c',
  'http/dump.c',
  'http/http.c',
  'http/job.c',
  'http/limits.c',
  'http/listener.c',
  'http/metrics.c',
  'http/options.c',
  'http/routes.c',
  'http/server.c',
  include_directories: public_include,
)

examples = {
  'demo': files('demo/main.c', 'demo/report.c', 'demo/traffic.c'),
  'http-server': files('epoll_server/client.c', 'epoll_server/loop.c', 'epoll_server/main.c'),
  'uring-server': files(
    'uring_server/accept.c',
    'uring_server/client.c',
    'uring_server/core.c',
    'uring_server/main.c',
    'uring_server/ring.c',
  ),
  'debounce': files('debounce.c'),
  'hedged-request': files('hedged_request.c'),
  'manual-clock': files('manual_clock.c'),
  'parallel-map': files('parallel_map.c'),
  'retry': files('retry.c'),
  'serial-connection': files('serial_connection.c'),
  'uring-loop': files('uring_loop.c'),
}

example_folder = meson.current_build_dir()
example_programs = []
foreach name, sources : examples
  example_programs += executable(
    'chime-' + name,
    sources,
    link_whole: name.endswith('-server') ? [example_http] : [],
    dependencies: example_deps,
  )
endforeach
