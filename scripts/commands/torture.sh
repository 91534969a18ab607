#!/usr/bin/env bash
# torture [SECONDS]
# Races random calls from many threads: plain, under ThreadSanitizer, and with random pauses
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

SKIPPED=77
RUNS=(torture/torture torture/torture-chaos torture-tsan/torture torture-tsan/torture-chaos)
BACKENDS=(uring futex)

seconds=${1:-24}
[[ $# -le 1 && $seconds =~ ^[1-9][0-9]{0,8}$ ]] ||
	die "torture takes a number of seconds, such as 600, and not '$*'"
count=$((${#RUNS[@]} * ${#BACKENDS[@]}))
share=$(((seconds + count - 1) / count))

need_toolchain clang libclang-rt-dev
configure torture -Dtorture=true -Dassertions=true
CC=clang configure torture-tsan -Dtorture=true -Dassertions=true -Db_sanitize=thread -Db_lundef=false
for tree in torture torture-tsan; do
	compile "$tree" tests/torture/torture tests/torture/torture-chaos
done

export TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}"
for run in "${RUNS[@]}"; do
	program=$BUILD/${run%/*}/tests/torture/${run#*/}
	for backend in "${BACKENDS[@]}"; do
		say "$run on $backend, for $share s"
		CHIME_BACKEND=$backend "$program" "$share" || (($? == SKIPPED)) ||
			die "to repeat a round: CHIME_BACKEND=$backend $program 60 SEED again"
	done
done
