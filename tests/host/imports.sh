#!/usr/bin/env bash
# The library never aborts, exits, prints or installs a handler: it imports nothing that could.
set -euo pipefail

forbidden='abort|_?exit|_Exit|quick_exit|pthread_exit|__assert_fail|raise|kill|v?(err|warn)x?|error'
forbidden+='|(__)?v?[fd]?printf(_chk)?|f?puts|f?putc|putchar|fwrite|perror|(__)?v?syslog(_chk)?'
forbidden+='|stdout|stderr|sigaction|(__sysv_)?signal|urcu_bp_call_rcu'

imports=$(nm --dynamic --undefined-only --format=just-symbols "$1" | cut -d@ -f1)
if grep -q __gcov_master < <(nm "$1"); then
	echo "SKIPPED: needs a build without coverage, whose own code prints"
	exit 77
fi
grep -qx pthread_create <<<"$imports" || {
	echo "cannot read the imports of $1"
	exit 1
}
if grep -xE "$forbidden" <<<"$imports"; then
	echo "$1 must not import the above"
	exit 1
fi
