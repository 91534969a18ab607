# Run only in the virtual machines of ./dev port.
executable('machine', 'machine.c', dependencies: [chime_dep, guest_dep], build_by_default: false)
