# shellcheck shell=bash
# What the checks of ./dev package share. A check is a function called check_NAME. It starts in an
# empty folder of its own, and fails at the first command that does.

TOP=$PWD
EXIT_SKIP=77
WARNINGS=(-Wall -Wextra -Wpedantic -Werror)

skip() {
	echo "$*" >reason
	exit "$EXIT_SKIP"
}

# code PAGE LANGUAGE [HEADING]: the code that a page of the manual shows.
code() {
	python3 "$TOP/scripts/markdown_code.py" "$TOP/$1" "${@:2}"
}

# Commits the working files to a repository of their own, $SOURCE, and installs that in $PREFIX.
install_snapshot() {
	SOURCE=$WORK/chime PREFIX=$WORK/prefix LIBDIR=$WORK/prefix/lib
	mkdir "$SOURCE" "$WORK/dependencies"
	project_files | xargs -d '\n' cp --parents -t "$SOURCE"
	git -C "$SOURCE" init -q
	git -C "$SOURCE" add -A
	git -C "$SOURCE" -c user.name=chime -c user.email=chime@localhost -c commit.gpgsign=false \
		commit -qm Snapshot

	# The build can find liburing and liburcu, and no other package.
	cp "$(pkg-config --path liburing)" "$(pkg-config --path liburcu-bp)" "$WORK/dependencies"
	export PKG_CONFIG_LIBDIR=$WORK/dependencies
	(cd "$SOURCE" && meson setup build --prefix "$PREFIX" --libdir lib && meson install -C build) \
		>"$WORK/install.log" 2>&1 || die "cannot install: $(<"$WORK/install.log")"
}

use_installed() {
	export PKG_CONFIG_PATH=$LIBDIR/pkgconfig LD_LIBRARY_PATH=$LIBDIR
}

# build_installed COMPILER ARG...: compiles, and links with the installed shared library.
build_installed() {
	local flags
	use_installed
	read -ra flags < <(pkg-config --cflags --libs chime)
	"$@" "${WARNINGS[@]}" "${flags[@]}"
}

on_both_backends() {
	CHIME_BACKEND=auto timeout 60 "$@"
	CHIME_BACKEND=futex timeout 60 "$@"
}

write_hello() {
	code README.md c >hello.c
}

# run_hello PROGRAM: it is the README's. On a machine that stalls, its third request finds room.
run_hello() {
	local answers='^((429|504) 504 504 ){2}$'
	on_both_backends "$1" >printed
	[[ $(tr '\n' ' ' <printed) =~ $answers ]]
}

# needed PROGRAM: the shared libraries that it names.
needed() {
	readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

# Every function of the header, as the compiler sees it: "static NAME" or "extern NAME".
header_functions() {
	gcc -fsyntax-only -aux-info functions -x c "$TOP/include/chime.h"
	sed -nE 's/^.*\*\/ (static|extern) [^(]*\b(chime_\w+) \(.*/\1 \2/p' functions
}

# exports_only_the_header NM ARG...: the global names that nm finds are the header's, and no others.
exports_only_the_header() {
	"$@" --extern-only --defined-only --format=just-symbols >globals
	diff <(header_functions | sed -n 's/^extern //p' | sort) \
		<(grep -vE '^CHIME_[0-9.]+$|^_\.stapsdt\.base$' globals | sed 's/@*CHIME_[0-9.]*$//' | sort -u)
}
