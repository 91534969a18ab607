#!/usr/bin/env bash
# bench [--all] [--help]
# Measures chime beside its peers, in two or three minutes (ten to publish)
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

command -v python3 >/dev/null || need python3
CHIME_BUILD=$BUILD exec python3 -B bench/runner/bench.py "$@"
