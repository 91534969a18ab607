#!/usr/bin/env bash
# fuzz [NAME] [SECONDS]
# Runs one libFuzzer harness, or each in turn, under ASan and UBSan for SECONDS
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

names=(fuzz/corpus/*)
names=("${names[@]##*/}")
chosen=("${names[@]}")
seconds=3
for argument in "${@,,}"; do
	if [[ $argument =~ ^[1-9][0-9]{0,8}$ ]]; then
		seconds=$argument
	elif [[ $argument =~ ^[a-z]+$ && -d fuzz/corpus/$argument ]]; then
		chosen=("$argument")
	else
		die "'$argument' is neither a number of seconds nor one of: ${names[*]}"
	fi
done

need_toolchain clang libclang-rt-dev
CC=clang configure fuzz -Dfuzz=true -Dassertions=true -Db_sanitize=address,undefined -Db_lundef=false \
	-Doptimization=1 '-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
compile fuzz "${chosen[@]/#/fuzz/fuzz-}"

export UBSAN_OPTIONS=print_stacktrace=1
for name in "${chosen[@]}"; do
	# New inputs go to the first folder, so a later run carries on and the seeds stay as they are.
	found=$BUILD/fuzz-found/$name
	program=$BUILD/fuzz/fuzz/fuzz-$name
	mkdir -p "$found"
	say "$name, for $seconds s"
	if ! "$program" -max_total_time="$seconds" -max_len=2048 -timeout=60 \
		-entropic_scale_per_exec_time=1 \
		-artifact_prefix="$found-" "$found" "fuzz/corpus/$name" >"$found.log" 2>&1; then
		grep -v '^#[0-9]' "$found.log" | tail -n 200 >&2
		die "$name failed; to repeat it, give $program the file named above"
	fi
	grep -E '^#[0-9]+.DONE' "$found.log"
done
