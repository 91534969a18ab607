# shellcheck shell=bash
# The manual is true: its code runs, its links lead somewhere and its man pages match the header.

write_guide_code() {
	local page
	for page in "$TOP"/docs/guide/*.md; do
		code "${page#"$TOP"/}" c >"$(basename "$page" .md).inc"
	done
}

check_guide() {
	local program
	write_guide_code
	# A piece of code that its program does not call is an unused function, and so an error.
	for program in "$TOP"/tests/package/guide*.c; do
		build_installed gcc -fsanitize=address,undefined -fno-sanitize-recover=all \
			-Wno-unused-parameter -I. "$program"
		on_both_backends ./a.out
	done
}

# The program says when its task is stuck, and ends when its input does.
check_dump_from_gdb() {
	local program
	write_guide_code
	build_installed gcc -g -Wno-unused-parameter -I. "$TOP/tests/package/guide_stalls.c"
	coproc { exec ./a.out wait 2>dumped; }
	program=$COPROC_PID
	read -r -u "${COPROC[0]}"
	PID=$program timeout 60 bash -ec "$(code docs/guide/troubleshooting.md sh)"
	echo >&"${COPROC[1]}"
	wait "$program"
	grep -E '^    run .* "query"$' dumped
	addr2line -fe a.out "$(sed -nE 's/^    run [^ ]*\+(0x\w+) .*/\1/p' dumped)" | grep -x stay_stuck
}

check_links() {
	python3 "$TOP/tests/package/links.py" "$SOURCE"/*.md "$SOURCE"/{docs,examples}/*.md \
		"$SOURCE"/docs/guide/*.md
}

# A change to the header reaches the pages at the next build, and nothing else rebuilds them.
check_man_pages_follow_the_header() {
	cp -r "$SOURCE"/{meson.build,meson_options.txt,README.md,cmake,docs,include,runtime,scripts} .
	meson setup build
	ninja -C build man3 man7
	diff -r build/man3 "$PREFIX/share/man/man3"
	[[ $(ninja -C build man3 man7) == *'no work to do'* ]]
	sed -i "s/The library's version/The library's vintage/" include/chime.h
	ninja -C build man3
	grep vintage build/man3/chime_version.3
}

check_man_page_for_every_function() {
	local name names
	names=$(header_functions | cut -d' ' -f2)
	[[ $names == *chime_create$'\n'* ]]
	cd "$PREFIX/share/man" || return
	for name in $names; do
		[[ $(mandoc -Tascii "man3/$name.3" | sed 's/.\x08//g') == *"$name("* ]]
		grep -q "$name\\\\fP(3)" man7/chime.7
	done
	# The pages have no date, so that they come out the same each time.
	diff /dev/null <(grep -L '^\.so' man?/* | xargs mandoc -Tlint -Wwarning | grep -v 'missing date')
}
