# shellcheck shell=bash
# The USDT probes, seen from outside by real tracers.

check_probes_in_gdb() {
	build_installed gcc "$TOP/tests/package/probed.c"
	timeout 120 gdb --batch --nx -x "$TOP/tests/package/probes.gdb" ./a.out >seen
	cat seen
	diff /dev/null <(grep -vxFf seen expected)
	grep -E '^  until [1-9][0-9]{6,17}$' seen
}

check_bpftrace_script() {
	local program tracer
	bpftrace -e 'BEGIN { exit(); }' || skip "bpftrace cannot run here; it needs root"
	build_installed gcc -g "$TOP/tests/package/sluggish.c"

	# The program says when it is loaded, and ends when its input does.
	coproc ./a.out
	program=$COPROC_PID
	read -r -u "${COPROC[0]}"
	exec {tracer}< <(exec timeout 60 bpftrace -B line -p "$program" \
		"$PREFIX/share/chime/chime-callbacks.bt" 2000)
	sed '/^@slow_runs\[slow_callback\]/q' <&"$tracer" >seen
	sed '/^@late_worst_us\[held_up_callback\]/q' <&"$tracer" >>seen
	kill "$program"
	cat - seen <&"$tracer"

	grep -E '^@slow_runs\[slow_callback\]: [1-9]' seen
	grep -E '^@late_worst_us\[held_up_callback\]: [1-9][0-9]{3}' seen
}
