"""Lists the lines of runtime/ that ran in no program of a build tree, and fails if too many."""

import json
import os
import subprocess
import sys
from pathlib import Path


def read_lines(tree: Path) -> dict[tuple[str, int], bool]:
    """Whether each line ran. An object that never ran has notes but no counts, and counts too."""
    # Meson's list, since the tree also keeps the notes of sources that are gone.
    steps = json.loads((tree / "compile_commands.json").read_text(encoding="utf-8"))
    objects = [tree / step["output"] for step in steps if "/runtime/" in step["file"]]
    command = ["gcov", "--json-format", "--stdout", *(str(o) for o in objects if o.exists())]
    reports = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    ran: dict[tuple[str, int], bool] = {}
    for report in map(json.loads, reports.splitlines()):
        for file in report["files"]:
            name = os.path.relpath(tree / file["file"])
            if not name.startswith("runtime/"):
                continue
            for line in file["lines"]:
                place = (name, line["line_number"])
                ran[place] = ran.get(place, False) or line["count"] > 0
    return ran


def main(tree: Path, least_percent: int) -> int:
    ran = read_lines(tree)
    missed = sorted(place for place, has_run in ran.items() if not has_run)
    for name, number in missed:
        text = Path(name).read_text(encoding="utf-8").splitlines()[number - 1]
        print(f"{name}:{number}: {text.strip()}")
    covered = len(ran) - len(missed)
    percent = 100 * covered / len(ran)
    print(f"{covered} of {len(ran)} lines ran: {percent:.1f}%, and {least_percent}% must")
    return 0 if percent >= least_percent else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
