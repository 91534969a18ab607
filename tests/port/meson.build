# Run only in the virtual machines of ./dev port.
executable('machine', 'machine.c', dependencies: [chime_dep, process_dep], build_by_default: false)
