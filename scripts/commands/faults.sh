#!/usr/bin/env bash
# faults
# Fails each allocation, mapping, thread, descriptor and ring in turn
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

(($# == 0)) || die "faults takes no arguments"
need_suite
configure test -Dtests=true -Dassertions=true -Dexamples=true
compile test tests/faults/faults
on_each_backend "$BUILD/test/tests/faults/faults" --verbose
