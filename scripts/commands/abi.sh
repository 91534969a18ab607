#!/usr/bin/env bash
# abi [--update]
# Fails if the ABI differs from the baseline; --update records a compatible change
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

BASELINE=tests/package/abi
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

[[ $# == 0 || $* == --update ]] || die "usage: ./dev abi [--update]"
need_toolchain abigail-tools
CC=gcc configure abi -Ddefault_library=shared -Dbuildtype=debug
compile abi

mkdir -p "$CURRENT"
print_constants >"$CURRENT/constants.txt"
abidw --headers-dir include --drop-private-types --exported-interfaces-only \
	--no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
	--type-id-style hash --out-file "$CURRENT/libchime.abi" "$BUILD/abi/libchime.so"

if (($#)); then
	mkdir -p "$BASELINE"
	cp "$CURRENT"/* "$BASELINE"
	say "Recorded in $BASELINE"
	exit
fi

abidiff --no-added-syms "$BASELINE/libchime.abi" "$CURRENT/libchime.abi" ||
	die "the ABI has changed; if old programs still work, run ./dev abi --update"
if grep -vxFf "$CURRENT/constants.txt" "$BASELINE/constants.txt"; then
	die "these constants have changed or are gone"
fi
say "The ABI is compatible with the baseline"
