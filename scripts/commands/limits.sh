#!/usr/bin/env bash
# limits
# Fills a pool with 4,096 workers, a million groups, and 67 million tasks (needs 6 GiB)
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

(($# == 0)) || die "limits takes no arguments"
need_suite
configure test -Dtests=true -Dassertions=true -Dexamples=true
compile test tests/host/full_size
# Room for a ring for every worker, where that is allowed. Those that get none use futex(2).
ulimit -Sn "$(ulimit -Hn)"
on_each_backend "$BUILD/test/tests/host/full_size" --jobs 1 --verbose
