#!/usr/bin/env bash
# package [CHECK...]
# Installs and uses chime as a user would, and checks the probes and the manual
# shellcheck source=scripts/lib.sh
source scripts/lib.sh
source tests/package/common.sh
source tests/package/installed.sh
source tests/package/cmake.sh
source tests/package/from_source.sh
source tests/package/probes.sh
source tests/package/sanitizers.sh
source tests/package/manual.sh

mapfile -t checks < <(compgen -A function check_ | sed 's/^check_//')
for name; do
	[[ " ${checks[*]} " == *" $name "* ]] || die "there is no check '$name'; try: ${checks[*]}"
done
(($# == 0)) || checks=("$@")

need_toolchain git xz-utils python3 g++ cmake gdb valgrind bpftrace mandoc \
	"gcc-$FOREIGN_TRIPLET" "$FOREIGN_LIBC"

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
say "Building and installing, outside the checkout"
install_snapshot

passed=0 failed=0 skipped=0
for name in "${checks[@]}"; do
	mkdir -p "$WORK/$name"
	# Not the condition of an `if`, where the shell would ignore a command that fails.
	set +e
	(set -ex; cd "$WORK/$name"; "check_$name") >"$WORK/$name.log" 2>&1
	status=$?
	set -e
	case $status in
	0) echo "ok      $name" && ((++passed)) ;;
	"$EXIT_SKIP") echo "skipped $name: $(<"$WORK/$name/reason")" && ((++skipped)) ;;
	*) echo "FAILED  $name" && ((++failed)) && tail -n 50 "$WORK/$name.log" ;;
	esac
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
