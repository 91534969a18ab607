"""Reads Meson's testlog.json: shows what failed or was skipped, and counts the cases.

Meson itself counts a whole program as one test.
"""

import json
import re
import sys
from collections import Counter

CRITERION = re.compile(r"Synthesis: Tested: \d+ \| Passing: (\d+) \| Failing: (\d+)")
CRITERION_SKIP = re.compile(r"^\[SKIP\]", re.MULTILINE)
TAP = re.compile(r"^(not )?ok\b(.*# SKIP)?", re.MULTILINE | re.IGNORECASE)
PROGRESS = re.compile(r"^\[(RUN |PASS|====)\].*\n", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
VERDICTS = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def cases(result: str, output: str) -> Counter[str]:
    """The cases of one program: those that it lists, or else itself."""
    found: Counter[str] = Counter()
    for passed, failed in CRITERION.findall(output):
        found.update(passed=int(passed), failed=int(failed))
    found["skipped"] += len(CRITERION_SKIP.findall(output))
    for failed, skipped in TAP.findall(output):
        found["failed" if failed else "skipped" if skipped else "passed"] += 1

    # A leak or a timeout can fail a program in which no case failed.
    verdict = VERDICTS.get(result, "failed")
    if not any(found.values()) or (verdict == "failed" and not found["failed"]):
        found[verdict] += 1
    return found


def main(log: str) -> int:
    total: Counter[str] = Counter()
    with open(log, encoding="utf-8") as lines:
        for test in map(json.loads, lines):
            output = COLOUR.sub("", test.get("stdout", "") + "\n" + test.get("stderr", ""))
            found = cases(test["result"], output)
            if found["failed"] or found["skipped"]:
                print(f"--- {test['name']}: {test['result']}")
                print(PROGRESS.sub("", output).strip())
            total += found
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
