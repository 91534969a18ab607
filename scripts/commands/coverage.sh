#!/usr/bin/env bash
# coverage
# Lists the lines of runtime/ that no test reaches, and fails under 95%
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

LEAST_PERCENT=95
TORTURE_SECONDS=3
SLOWDOWN=10 # of unoptimised code that counts each branch atomically
tree=$BUILD/coverage

(($# == 0)) || die "coverage takes no arguments"
need_suite
# Without -Dassertions: a trap is a line that no passing test can reach.
# Forked children leave by _exit(), so they write out their counts themselves, by __gcov_dump().
CC=gcc configure coverage -Dtests=true -Dtorture=true -Db_coverage=true -Doptimization=0 \
	"-Dc_args=-fprofile-update=atomic -DSLOWDOWN=$SLOWDOWN" -Dc_link_args=-Wl,-u,__gcov_dump
find "$tree" -name '*.gcda' -delete
run_suite coverage --timeout-multiplier "$SLOWDOWN"
on_each_backend "$tree/tests/torture/torture-chaos" "$TORTURE_SECONDS"
python3 scripts/summarize_coverage.py "$tree" "$LEAST_PERCENT"
