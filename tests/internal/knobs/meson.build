# Passes so small that a few timers make a refill incomplete, and fill the heap past its low mark.
small_pass_args = ['-DCHIME_PASS_NODES=2']

generation_knob_args = [
  '-include', meson.current_source_dir() / 'knobs.h',
  '-DCHIME_GENERATION_BITS=generation_bits',
]

# In place of chime_static_dep. It has both, as each build of the runtime adds to every test run.
small_pass_dep = declare_dependency(
  link_with: static_library(
    'chime-small-pass',
    runtime_sources,
    c_args: [runtime_args, small_pass_args, generation_knob_args],
    include_directories: runtime_include,
    dependencies: runtime_deps,
    # The suite runs this build for less time than optimising it would take.
    override_options: get_option('fuzz') ? [] : ['optimization=0'],
    build_by_default: false,
  ),
  compile_args: [runtime_args, small_pass_args, generation_knob_args],
  include_directories: runtime_include,
  dependencies: runtime_deps,
)
