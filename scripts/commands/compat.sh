#!/usr/bin/env bash
# compat
# Runs the tests and examples of 0.1.0, as built against that release, on this library
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

RELEASE=3f6602e
LEFT_OUT=$PWD/tests/compat/0.1.0.patch
EXAMPLES=(demo http-server debounce manual-clock retry uring-loop)
old=$BUILD/compat-source
tree=$BUILD/compat

# Unpacks the release, unless it is there with the same assertions left out.
unpack() {
	cmp -s "$LEFT_OUT" "$old/left-out.patch" && return
	git cat-file -e "$RELEASE^{commit}" || die "this needs a clone with the project's history"
	rm -rf "$old" "$tree"
	mkdir -p "$old"
	git archive "$RELEASE" | tar -x -C "$old"
	patch --quiet --fuzz=0 -p1 -d "$old" <"$LEFT_OUT"
	cp "$LEFT_OUT" "$old/left-out.patch"
}

# Side by side, as the examples mostly wait. Status 77 is a skip, which the program explains.
old_programs() {
	local name status=0
	local -A jobs
	"$tree/tests/behaviour/behaviour" --verbose=1 >"$tree/behaviour.log" 2>&1 &
	jobs[behaviour]=$!
	for name in programs server_requests server_load; do
		python3 -B "$old/tests/examples/$name.py" "$tree/examples" >"$tree/$name.log" 2>&1 &
		jobs[$name]=$!
	done
	for name in "${!jobs[@]}"; do
		wait "${jobs[$name]}" || (($? == 77)) || status=1
		grep -avE '\[[^ ]*(RUN |PASS)|Running [0-9]+ tests? from' "$tree/$name.log" || true
	done
	return "$status"
}

(($# == 0)) || die "compat takes no arguments"
need git patch
use_suite_library
unpack
configure compat "$old" -Dtests=true -Dexamples=true -Dbuildtype=plain -Ddefault_library=shared
compile compat tests/behaviour/behaviour "${EXAMPLES[@]/#/examples/chime-}"

# The programs also know the way to the library that they were built with.
for program in tests/behaviour/behaviour "${EXAMPLES[@]/#/examples/chime-}"; do
	[[ $(ldd "$tree/$program") == *"=> $SUITE_LIBRARY/libchime.so.0 "* ]] ||
		die "$program would not load the new library"
done
on_each_backend old_programs
say "The programs of 0.1.0 work"
