#!/usr/bin/env bash
# model [--long] [PATTERN]
# Checks the SPIN models of the protocols, and that SPIN catches their broken variants
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

MODELS=$PWD/tests/model

# build CLAIM MODEL [SETTING...]: makes the verifier ./pan.
build() {
	local settings=("${@:3}") flags=(-DSAFETY -O1)
	case $1 in
	live | loops) flags=(-DNP -DNFAIR=4 -O1) ;;
	broken) flags=(-DSAFETY -O0) ;; # These searches are over sooner than the compiler.
	esac
	spin "${settings[@]/#/-D}" -a "$MODELS/$2.pml" && gcc -w -DMEMLIM=8192 "${flags[@]}" -o pan pan.c
}

# search CLAIM: the verifier's exit status says nothing, so its report is what counts.
search() {
	local options=(-n -m100000 -w22)
	[[ $1 != live && $1 != loops ]] || options+=(-l -f)
	./pan "${options[@]}" >report
	case $1 in
	broken) grep -Eq '^pan:1: (assertion violated [^-]|invalid end state)' report ;;
	loops) grep -q '^pan:1: non-progress cycle' report ;;
	*) grep -q 'errors: 0$' report && ! grep -Eq 'not completed|depth too small' report ;;
	esac
}

# check CLAIM MODEL [SETTING...]: one line of runs.txt, in a folder of its own.
check() (
	local name="$*" started=$SECONDS
	local folder=$BUILD/model/${name// /-}
	rm -rf "$folder"
	mkdir -p "$folder"
	cd "$folder" || exit
	if build "$@" >report 2>&1 && search "$1"; then
		printf 'ok      %-68s %10s states %4d s\n' "$name" \
			"$(awk '/states, stored/ { printf "%d", $1 }' report)" $((SECONDS - started))
		rm -rf "$folder"
	else
		cat report
		printf 'FAILED  %s (see %s)\n' "$name" "$folder"
		exit 1
	fi
)

lengths=short
if [[ ${1:-} == --long ]]; then
	lengths='short|long'
	shift
fi
[[ $# -le 1 && ${1:-} != -* ]] || die "usage: ./dev model [--long] [PATTERN]"
mapfile -t runs < <(grep -E "^($lengths) " "$MODELS/runs.txt" | tr -s ' ' | grep -iF -- "${1:-}")
((${#runs[@]})) || die "no run in tests/model/runs.txt matches '${1:-}'"

need spin gcc libc6-dev
failures=0 running=0

await_one() {
	wait -n || failures=$((failures + 1))
	running=$((running - 1))
}

# Two at a time, as a long search may take 8 GiB.
for run in "${runs[@]}"; do
	((running < 2)) || await_one
	read -ra words <<<"$run"
	check "${words[@]:1}" &
	running=$((running + 1))
done
while ((running)); do
	await_one
done
((failures == 0)) || die "$failures of ${#runs[@]} runs failed"
say "All ${#runs[@]} runs came out as they should"
