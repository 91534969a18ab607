# The package for find_package(chime). Meson's own module for this would need CMake to be installed.
package_folder = get_option('libdir') / 'cmake' / 'chime'

foreach name : ['chime-config.cmake', 'chime-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'KIND': kind,
      'POINTER_SIZE': cc.sizeof('void *'),
      'PACKAGE_FOLDER': get_option('prefix') / package_folder,
      'INCLUDE_FOLDER': get_option('prefix') / get_option('includedir'),
    },
    install_dir: package_folder,
    install_tag: 'devel',
  )
endforeach
