#!/usr/bin/env bash
# demo
# Shows a server's timer work: a million timeouts, in a few seconds
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

(($# == 0)) || die "demo takes no arguments"
need_toolchain
say "Building"
configure demo --buildtype=release -Ddefault_library=static -Dexamples=true
compile demo examples/chime-demo
exec "$BUILD/demo/examples/chime-demo"
