#!/usr/bin/env bash
# test [MESON_TEST_ARG...]
# Runs the tests and the examples, on both back ends
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

configure_suite
run_suite test "$@"
