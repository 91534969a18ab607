# shellcheck shell=bash
# Programs built with a sanitizer, on the installed library, which has none.

# is_reported TEXT COMMAND...: the command fails, with a report that has TEXT.
is_reported() {
	if timeout 60 "${@:2}" 2>report; then
		return 1
	fi
	grep -F "$1" report
}

check_thread_sanitizer() {
	local race
	build_installed gcc -g -fsanitize=thread "$TOP/tests/package/races.c"
	on_both_backends ./a.out
	for race in after-scheduling between-tasks between-members before-the-end after-handing-over \
		after-resuming between-pieces between-ranges; do
		is_reported 'ThreadSanitizer: data race' ./a.out "$race"
	done
}

check_leak_sanitizer() {
	local leak
	build_installed gcc -g -fsanitize=leak "$TOP/tests/package/leaks.c"
	on_both_backends ./a.out
	for leak in ran cancelled kept handed-over dropped; do
		is_reported '1234 byte(s) leaked in 1 allocation(s)' ./a.out "$leak"
	done
}
