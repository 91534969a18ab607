#!/usr/bin/env bash
# coverage
# Lists the lines of runtime/ that no test reaches, and fails under 95%
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

LEAST_PERCENT=95
TORTURE_SECONDS=3
tree=$BUILD/coverage

(($# == 0)) || die "coverage takes no arguments"
need_suite
need gcovr
# Forked children leave by _exit(), so they write out their counts themselves, by __gcov_dump().
CC=gcc configure coverage -Dtests=true -Dtorture=true -Db_coverage=true -Doptimization=0 \
	-Dc_args=-fprofile-update=atomic -Dc_link_args=-Wl,-u,__gcov_dump
find "$tree" -name '*.gcda' -delete
run_suite coverage
on_each_backend "$tree/tests/torture/torture" "$TORTURE_SECONDS"
gcovr --root . --filter runtime/ --fail-under-line "$LEAST_PERCENT" "$tree" ||
	die "under $LEAST_PERCENT% of the lines of runtime/ are covered"
