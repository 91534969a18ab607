# shellcheck shell=bash
# An installed chime, used in each way that docs/install.md describes.

# run_documented_command TEXT: builds hello.c with the command of docs/install.md that has TEXT.
run_documented_command() {
	use_installed
	write_hello
	code docs/install.md sh | grep -F -- "$1" >build.sh
	bash -e build.sh
	run_hello ./a.out
}

check_shared() {
	run_documented_command '# shared'
	needed a.out | grep -x libchime.so.0
}

check_under_valgrind() {
	run_documented_command '# shared'
	env -u CHIME_BACKEND timeout 60 valgrind --quiet --error-exitcode=1 ./a.out
}

check_fully_static() {
	run_documented_command '# fully static'
	[[ -z $(needed a.out) ]]
}

check_static_with_shared_liburcu() {
	run_documented_command -l:libchime.a
	[[ $(needed a.out) == *liburcu-bp* && $(needed a.out) != *libchime* ]]
}

check_meson() {
	use_installed
	write_hello
	code docs/install.md meson >meson.build
	meson setup build
	meson compile -C build
	run_hello build/hello
}

check_c99() {
	build_installed gcc -std=c99 "$TOP/tests/package/languages.c"
	on_both_backends ./a.out "$(pkg-config --modversion chime)"
}

check_cxx17() {
	build_installed g++ -std=c++17 -x c++ "$TOP/tests/package/languages.c"
	on_both_backends ./a.out "$(pkg-config --modversion chime)"
}

check_shared_exports() {
	exports_only_the_header nm --dynamic "$LIBDIR/libchime.so"
	diff /dev/null <(grep '^chime_' globals | grep -v @CHIME_)
	diff <(grep '^chime_.*[^@]@CHIME_' globals) <(echo chime_shutdown_now@CHIME_0.1)
	grep -x chime_shutdown_now@@CHIME_0.2 globals
	readelf --dynamic "$LIBDIR/libchime.so" | grep NODELETE
}

check_static_exports() {
	exports_only_the_header nm "$LIBDIR/libchime.a"
}

# The program has a probe of its own, and a function that traps under each internal name of chime's.
check_static_beside_the_same_names() {
	local flags
	use_installed
	write_hello
	nm --extern-only --defined-only --format=just-symbols "$SOURCE/build/libchime-objects.a" |
		grep -E '^[a-z]\w+$' | grep -v '^chime_' | sort -u |
		sed 's/.*/void &(void) { __builtin_trap(); }/' >names.c
	printf '#include <sys/sdt.h>\nvoid probed(void) { DTRACE_PROBE(hello, probed); }\n' >probed.c
	read -ra flags < <(pkg-config --static --cflags --libs chime)
	gcc -static probed.c names.c hello.c "${flags[@]}"
	run_hello ./a.out
	# A tracer finds probes by their distance from one anchor, which all must agree on.
	[[ $(readelf --notes a.out | grep -o 'Base: [0-9a-fx]*' | sort -u | wc -l) == 1 ]]
}
