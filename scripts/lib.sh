# shellcheck shell=bash
# What the commands of ./dev share. They run from the top of the checkout.
set -euo pipefail

# Every build tree and every result goes under this folder.
BUILD=${CHIME_BUILD:-$PWD/build-dev}

say() {
	printf '== %s\n' "$*" >&2
}

die() {
	printf 'dev: %s\n' "$*" >&2
	exit 1
}

# need PACKAGE...: installs the missing Debian packages. Elsewhere it names them and carries on.
need() {
	local package missing=() sudo=()
	if ! command -v apt-get >/dev/null; then
		say "This needs your system's equivalents of the Debian packages: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	say "Installing ${missing[*]}"
	# Commands may run side by side, and apt-get does not wait for another.
	flock scripts/lib.sh "${sudo[@]}" apt-get update -qq
	flock scripts/lib.sh "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_toolchain [PACKAGE...]: what the library takes to build with its probes, and those named.
need_toolchain() {
	need gcc libc6-dev binutils meson ninja-build pkg-config liburing-dev liburcu-dev \
		systemtap-sdt-dev "$@"
}

# configure NAME [MESON_OPTION...]: sets up the tree $BUILD/NAME, unless it has these options.
configure() {
	local tree=$BUILD/$1 wanted="${CC:-} ${*:2}"
	[[ -f $tree/options && $(<"$tree/options") == "$wanted" ]] && return
	rm -rf "$tree"
	mkdir -p "$tree"
	meson setup "$tree" "${@:2}" >"$tree/setup.log" 2>&1 || {
		cat "$tree/setup.log" >&2
		die "cannot configure $tree"
	}
	printf '%s\n' "$wanted" >"$tree/options"
}

# compile NAME [TARGET...]: builds in the tree $BUILD/NAME.
compile() {
	ninja --quiet -C "$BUILD/$1" "${@:2}"
}

# need_suite: what the test suite and the examples' tests take.
need_suite() {
	need_toolchain python3 libcriterion-dev libseccomp-dev libuv1-dev libevent-dev wrk strace
}

# configure_suite: the tree of ./dev test.
configure_suite() {
	need_suite
	configure test -Dtests=true -Dassertions=true -Dexamples=true
}

# use_suite_library: builds that tree's shared library, in $SUITE_LIBRARY, and has programs load it.
use_suite_library() {
	SUITE_LIBRARY=$(realpath -m "$BUILD/test")
	configure_suite
	meson compile -C "$SUITE_LIBRARY" --ninja-args=--quiet chime:shared_library >&2
	export LD_LIBRARY_PATH=$SUITE_LIBRARY${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# run_suite NAME [MESON_TEST_ARG...]: builds the tree $BUILD/NAME, runs its tests and counts them.
run_suite() {
	local log=$BUILD/$1/meson-logs/testlog.json status=0
	compile "$1"
	rm -f "$log"
	# Criterion names the cases that it skips only when verbose. Many tests mostly sleep.
	CRITERION_VERBOSITY_LEVEL=1 meson test -C "$BUILD/$1" --num-processes $(($(nproc) + 2)) "${@:2}" ||
		status=$?
	[[ -s $log ]] || die "no test ran"
	python3 scripts/summarize_tests.py "$log" && return "$status"
}

# project_files: the files of the checkout that git tracks, or would.
project_files() {
	git ls-files --cached --others --exclude-standard | grep -vxFf <(git ls-files --deleted)
}

# on_each_backend COMMAND...: runs it on both. Status 77 is a skip, which the command explains.
on_each_backend() {
	local backend
	for backend in uring futex; do
		say "${1##*/} on $backend"
		CHIME_BACKEND=$backend "$@" || (($? == 77)) || die "${1##*/} failed on $backend"
	done
}
