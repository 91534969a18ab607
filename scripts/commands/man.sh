#!/usr/bin/env bash
# man
# Writes the man pages again, after a change to chime.h or to the guide's code
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

need python3
rm -rf docs/man/man3 docs/man/man7
python3 scripts/man_pages.py docs/man
