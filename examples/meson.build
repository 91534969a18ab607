examples = {
  'demo': files('demo/main.c', 'demo/report.c', 'demo/traffic.c'),
  'http-server': files(
    'server/connection.c',
    'server/http.c',
    'server/job.c',
    'server/listener.c',
    'server/loop.c',
    'server/main.c',
    'server/metrics.c',
    'server/options.c',
    'server/routes.c',
  ),
  'debounce': files('debounce.c'),
  'manual-clock': files('manual_clock.c'),
  'retry': files('retry.c'),
  'uring-loop': files('uring_loop.c'),
}

# Only uring-loop uses liburing itself; the linker drops it from the others.
example_deps = [chime_dep, dependency('threads'), dependency('liburing')]
example_folder = meson.current_build_dir()
example_programs = []
foreach name, sources : examples
  example_programs += executable('chime-' + name, sources, dependencies: example_deps)
endforeach
