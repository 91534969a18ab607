#!/usr/bin/env bash
# compat
# Runs the tests and examples of 0.1.0 and 0.2.0, as built against those releases, on this library
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

declare -A COMMITS=([0.1.0]=3f6602e [0.2.0]=e83dfae)
declare -A SUITES=([0.1.0]=behaviour [0.2.0]='behaviour groups loops')
declare -A EXAMPLES=(
	[0.1.0]='demo http-server debounce manual-clock retry uring-loop'
	[0.2.0]='demo http-server debounce manual-clock retry uring-loop uring-server
		hedged-request parallel-map serial-connection'
)
# The scripts of tests/examples, each with its argument after a colon.
declare -A CHECKS=(
	[0.1.0]='programs server_requests server_load'
	[0.2.0]='programs server_requests:http-server server_load:http-server
		server_requests:uring-server server_load:uring-server'
)

# stub_runtime FOLDER: linking takes only a release's exports with their versions, so empty functions
# stand for its runtime, which would be half of the build. Of two versions, programs got the later.
stub_runtime() {
	tac "$1/chime.map" | awk '!/^\tchime_/ || !seen[$1]++' | tac >"$1/latest.map"
	mv "$1/latest.map" "$1/chime.map"
	sed -nE 's/^\t(chime_\w+);.*/void \1(void) {}/p' "$1/chime.map" >"$1/stubs.c"
	cat >"$1/meson.build" <<-'END'
		runtime_sources = files('stubs.c')
		unversioned_sources = runtime_sources
		versioned_sources = []
	END
}

# unpack RELEASE: unless it is there with the same assertions left out.
unpack() {
	local source=$BUILD/compat-$1-source left_out=$PWD/tests/compat/$1.patch
	cmp -s "$left_out" "$source/left-out.patch" && return
	git cat-file -e "${COMMITS[$1]}^{commit}" || die "this needs a clone with the project's history"
	rm -rf "$source" "$BUILD/compat-$1"
	mkdir -p "$source"
	git archive "${COMMITS[$1]}" | tar -x -C "$source"
	patch --quiet --fuzz=0 -p1 -d "$source" <"$left_out"
	stub_runtime "$source/runtime"
	cp "$left_out" "$source/left-out.patch"
}

# build RELEASE: unoptimized, which is what "plain" gives.
build() {
	local name program programs=()
	for name in ${SUITES[$1]}; do programs+=("tests/$name/$name"); done
	for name in ${EXAMPLES[$1]}; do programs+=("examples/chime-$name"); done
	unpack "$1"
	configure "compat-$1" "$BUILD/compat-$1-source" -Dtests=true -Dexamples=true \
		-Dbuildtype=plain -Ddefault_library=shared
	compile "compat-$1" "${programs[@]}"
	# The programs also know the way to the stubs.
	for program in "${programs[@]}"; do
		[[ $(ldd "$BUILD/compat-$1/$program") == *"=> $SUITE_LIBRARY/libchime.so.0 "* ]] ||
			die "$1's $program would not load the new library"
	done
}

# start RELEASE NAME COMMAND...: adds a job, known by its log, to the caller's $jobs.
start() {
	"${@:3}" >"$BUILD/compat-$1/$2.log" 2>&1 &
	jobs[$1/$2]=$!
}

# Side by side, as they mostly wait. Status 77 is a skip, which the program explains.
old_programs() {
	local release name script server status=0
	local -A jobs
	for release in "${!COMMITS[@]}"; do
		for name in ${SUITES[$release]}; do
			start "$release" "$name" "$BUILD/compat-$release/tests/$name/$name" --verbose=1
		done
		for name in ${CHECKS[$release]}; do
			IFS=: read -r script server <<<"$name"
			start "$release" "$name" python3 -B \
				"$BUILD/compat-$release-source/tests/examples/$script.py" \
				"$BUILD/compat-$release/examples" ${server:+"$server"}
		done
	done
	for name in $(printf '%s\n' "${!jobs[@]}" | sort); do
		wait "${jobs[$name]}" || (($? == 77)) || status=1
		say "$name"
		grep -avE '\[[^ ]*(RUN |PASS)|Running [0-9]+ tests? from' "$BUILD/compat-$name.log" || true
	done
	return "$status"
}

(($# == 0)) || die "compat takes no arguments"
need git patch
use_suite_library
for release in "${!COMMITS[@]}"; do
	build "$release"
done
on_each_backend old_programs
say "The programs of 0.1.0 and 0.2.0 work"
