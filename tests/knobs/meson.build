latch_knob_args = [
  '-include', meson.current_source_dir() / 'knobs.h',
  '-DCHIME_UNLATCHED_CHUNKS=unlatched_chunks',
]

# The only file that reads that constant. A program that compiles its own copy takes the rest of the
# runtime from chime_static_dep as it is, which saves a whole build.
latch_knob_source = []
