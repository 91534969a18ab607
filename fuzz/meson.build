# Each harness has its seeds in corpus/NAME.
foreach name : ['backend', 'calls', 'cgroup', 'config', 'heap', 'index', 'tiers']
  runtime = name in ['calls', 'tiers'] ? small_pass_dep : chime_static_dep
  parts = name == 'config' ? ['config_group.c', 'config_input.c', 'config_settings.c'] : []
  harness = static_library(name, name + '.c', parts, dependencies: [model_dep, runtime])

  if get_option('fuzz')
    executable('fuzz-' + name, link_whole: harness, link_args: '-fsanitize=fuzzer')
  endif

  if get_option('tests')
    test(
      'replay-' + name,
      executable('replay-' + name, 'replay.c', link_whole: harness, dependencies: model_dep),
      args: meson.current_source_dir() / 'corpus' / name,
      suite: 'corpus',
      timeout: 300,
    )
  endif
endforeach
