#!/usr/bin/env bash
# abi [--record]
# Fails if the ABI would break a release's programs; --record adds this version as a release
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

RELEASES=tests/package/abi
CURRENT=$BUILD/abi/current

# Flags travel in plain integers, so abidiff sees neither them nor the macros.
print_constants() {
	{
		printf '#include <chime.h>\n#include <stdio.h>\nint main(void) {\n'
		gcc -E -dD include/chime.h | grep -oE '\bCHIME_\w{2,}' | LC_ALL=C sort -u |
			sed 's/.*/printf("& %lld\\n", (long long)&);/'
		echo '}'
	} | gcc -Iinclude -x c -o "$BUILD/abi/constants" -
	"$BUILD/abi/constants"
}

# compare RELEASE: only new functions, new constants and fields at a struct's end may differ.
compare() {
	local old=$RELEASES/$1 trimmed=$BUILD/abi/trimmed.abi
	python3 tests/package/trim_abi.py "$old/libchime.abi" "$CURRENT/libchime.abi" >"$trimmed"
	abidiff --no-added-syms "$old/libchime.abi" "$trimmed" ||
		die "this change would break programs that were built with $1"
	if grep -vxFf "$CURRENT/constants.txt" "$old/constants.txt"; then
		die "these constants of $1 have changed or are gone"
	fi
	say "The ABI is compatible with $1"
}

[[ $# == 0 || $* == --record ]] || die "usage: ./dev abi [--record]"
need_toolchain abigail-tools python3
CC=gcc configure abi -Ddefault_library=shared -Dbuildtype=debug
compile abi

mkdir -p "$CURRENT"
print_constants >"$CURRENT/constants.txt"
abidw --headers-dir include --drop-private-types --exported-interfaces-only \
	--no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
	--type-id-style hash --out-file "$CURRENT/libchime.abi" "$BUILD/abi/libchime.so"

for release in "$RELEASES"/*; do
	compare "${release##*/}"
done

if (($#)); then
	version=$(meson introspect --projectinfo "$BUILD/abi" |
		python3 -c 'import json, sys; print(json.load(sys.stdin)["version"])')
	[[ ! -e $RELEASES/$version ]] || die "$version is recorded already; raise it in meson.build"
	cp -r "$CURRENT" "$RELEASES/$version"
	say "Recorded in $RELEASES/$version"
fi
