# Prints a line for each probe that fires, with its arguments.
set print thread-events off
tbreak main
run

break -probe-stap chime:schedule
commands
  silent
  printf "probe schedule %p %ld %p %ld\n", $_probe_arg0, $_probe_arg1, $_probe_arg2, $_probe_arg3
  continue
end

break -probe-stap chime:cancel
commands
  silent
  printf "probe cancel %p %ld %d\n", $_probe_arg0, $_probe_arg1, $_probe_arg2
  continue
end

break -probe-stap chime:run
commands
  silent
  printf "probe run %p %ld %p %ld\n", $_probe_arg0, $_probe_arg1, $_probe_arg2, $_probe_arg3
  continue
end

break -probe-stap chime:run_end
commands
  silent
  printf "probe run_end %p %ld %p %d\n", $_probe_arg0, $_probe_arg1, $_probe_arg2, $_probe_arg3
  continue
end

break -probe-stap chime:sleep
commands
  silent
  printf "probe sleep %p\n  until %ld\n", $_probe_arg0, $_probe_arg1
  continue
end

break -probe-stap chime:wake
commands
  silent
  printf "probe wake %p\n", $_probe_arg0
  continue
end

continue
quit $_exitcode
