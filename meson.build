project(
  'chime',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: [
    'c_std=c11',
    'buildtype=debugoptimized',
    'default_library=both',
    'warning_level=2',
  ],
)

if host_machine.system() != 'linux'
  error('chime runs only on Linux')
endif

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

# ---- What any build of the runtime takes

public_include = include_directories('include')
runtime_include = include_directories('include', 'runtime')
runtime_deps = [
  dependency('liburing', version: '>= 2.3'),
  dependency('liburcu-bp', version: '>= 0.13'),
  dependency('threads'),
  dependency('dl'),
]
runtime_args = [
  '-DCHIME_VERSION="@0@"'.format(meson.project_version()),
  '-fno-plt',
  '-fno-semantic-interposition',
]
if host_machine.cpu_family() == 'x86_64'
  # The 16-byte swap, and prefetching a line to write it.
  runtime_args += ['-mcx16', '-mprfchw']
endif
if get_option('assertions')
  runtime_args += '-DCHIME_ASSERTIONS'
endif
if cc.has_header('sys/sdt.h', required: get_option('usdt'))
  runtime_args += '-DCHIME_USDT'
endif

subdir('runtime')

# ---- The shared library

kind = get_option('default_library')
version_script = meson.current_source_dir() / 'runtime' / 'chime.map'

# Machine code even in an LTO build, because neither objcopy nor --wrap works on bytecode.
chime_objects = static_library(
  'chime-objects',
  runtime_sources,
  c_args: [runtime_args, '-fno-lto'],
  include_directories: runtime_include,
  dependencies: runtime_deps,
  pic: true,
  build_by_default: false,
)

# Only the file with two versions of a symbol is compiled again.
chime_shared = shared_library(
  'chime',
  versioned_sources,
  objects: chime_objects.extract_objects(unversioned_sources),
  c_args: [runtime_args, '-DCHIME_SYMBOL_VERSIONS', '-fno-lto'],
  include_directories: runtime_include,
  dependencies: runtime_deps,
  # Thread destructors, ours and liburcu's, outlive a dlclose(), so the code must stay mapped.
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,nodelete'],
  link_depends: version_script,
  version: meson.project_version(),
  soversion: 0,
  build_by_default: kind != 'static',
  install: kind != 'static',
)

# ---- The static library

# An archive has no version script. So that internal names cannot clash with a program's own, the
# objects are merged into one, in which only chime_* and the probes' shared anchor stay global.
merged_object = custom_target(
  input: chime_objects,
  output: 'chime-merged.o',
  command: [
    cc.cmd_array(), get_option('c_args'), '-fno-lto', '-fno-sanitize=all', '-r', '-nostdlib',
    '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@',
  ],
)
objcopy = run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: true).stdout().strip()
sealed_object = custom_target(
  input: merged_object,
  output: 'chime.o',
  command: [
    find_program(objcopy), '--wildcard', '--keep-global-symbol=chime_*',
    '--keep-global-symbol=_.stapsdt.base', '@INPUT@', '@OUTPUT@',
  ],
)
chime_static = static_library(
  'chime',
  sealed_object,
  dependencies: runtime_deps,
  build_by_default: kind != 'shared',
  install: kind != 'shared',
)

# ---- For users

chime_library = kind == 'static' ? chime_static : chime_shared
chime_dep = declare_dependency(link_with: chime_library, include_directories: public_include)
meson.override_dependency('chime', chime_dep)

install_headers('include/chime.h', 'include/chime.hpp')
install_subdir('include/chime', install_dir: get_option('includedir'), install_tag: 'devel')
import('pkgconfig').generate(
  chime_library,
  description: 'Timers and a thread pool for Linux servers',
  # liburcu runs code when a thread exits, even after a dlclose().
  libraries_private: [runtime_deps, '-Wl,-z,nodelete'],
)
subdir('cmake')
if not meson.is_subproject()
  # Where there is no python3 on the path, Meson gives the one that it runs on.
  python = find_program('python3', native: true)
  foreach section : ['man3', 'man7']
    custom_target(
      input: 'scripts/man_pages.py',
      output: section,
      depfile: section + '.d',
      command: [python, '-B', '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
      install: true,
      install_dir: get_option('mandir'),
      install_tag: 'man',
    )
  endforeach
  install_data('scripts/chime-callbacks.bt', install_dir: get_option('datadir') / 'chime')
endif

# ---- For those who work on chime

# The runtime with its internal names in reach, for --wrap and for tests of its parts.
chime_static_dep = declare_dependency(
  link_with: chime_objects,
  compile_args: runtime_args,
  include_directories: runtime_include,
  dependencies: runtime_deps,
)

if get_option('tests') or get_option('torture') or get_option('fuzz')
  subdir('tests/internal/knobs')
endif

if get_option('tests')
  subdir('tests')
endif

if get_option('torture')
  subdir('tests/torture')
endif

if get_option('examples')
  subdir('examples')
  if get_option('tests')
    subdir('tests/examples')
  endif
endif

# The tests replay the fuzzers' seeds, and a fuzzer drives the property test's model.
if get_option('fuzz') or get_option('tests')
  subdir('tests/property')
  subdir('fuzz')
endif
