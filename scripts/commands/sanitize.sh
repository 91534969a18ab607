#!/usr/bin/env bash
# sanitize [MESON_TEST_ARG...]
# Runs the same under AddressSanitizer and UBSan
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

SLOWDOWN=3 # of code under these sanitizers

need_suite
# Without these, a test that leaks or meets undefined behaviour can still pass.
export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
# Reports need only the line tables of -g1, which saves a quarter of the build.
configure sanitize -Dtests=true -Dassertions=true -Dexamples=true -Db_sanitize=address,undefined -Db_lundef=false \
	-Doptimization=1 -Ddefault_library=shared "-Dc_args=-g1 -DSLOWDOWN=$SLOWDOWN"
run_suite sanitize --timeout-multiplier "$SLOWDOWN" "$@"
