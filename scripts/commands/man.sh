#!/usr/bin/env bash
# man [PAGE]
# Writes the man pages to the build folder, and shows the one named
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

(($# <= 1)) || die "usage: ./dev man [PAGE]"
need python3 ${1:+man-db}
for section in man3 man7; do
	python3 -B scripts/man_pages.py "$BUILD/man/$section"
done
(($# == 0)) || exec man -M "$BUILD/man" "$1"
say "The pages are in $BUILD/man"
