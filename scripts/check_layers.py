"""Fails if a file of runtime/ includes one from a higher layer.

Usage: check_layers.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

RUNTIME = Path(__file__).resolve().parent.parent / "runtime"
# From the top down.
LAYERS = ["api", "groups", "runners", "tasks", "workers", "shards", "slots", "sys"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    """The folder of runtime/ that holds a file, if any does."""
    path = path.resolve()
    return path.relative_to(RUNTIME).parts[0] if path.is_relative_to(RUNTIME) else None


def faults_in(path: Path) -> Iterator[str]:
    own = layer_of(path)
    if own not in LAYERS:
        yield f"{path}: is in none of the layers ({', '.join(LAYERS)})"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        # The compiler looks beside the file, and then in runtime/.
        found = {layer_of(folder / include[1]) for folder in (path.parent, RUNTIME)}
        if found & set(LAYERS[: LAYERS.index(own)]):
            yield f"{path}:{number}: {own}/ may not include {include[1]}, from a higher layer"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults_in(Path(name))) or 0)
