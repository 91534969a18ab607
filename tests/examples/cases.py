"""Finds the example programs, and runs a file's cases with a TAP line for each."""

import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

PATIENCE = 60  # seconds; only a failing test waits this long
EXIT_SKIPPED = 77  # to Meson


class Skip(Exception):
    pass


def program(name: str) -> Path:
    return Path(sys.argv[1], "chime-" + name)


def run(name: str, *args: str) -> subprocess.CompletedProcess[str]:
    command = [str(program(name)), *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def skip_if_no_ring(stderr: str) -> None:
    """Before Linux 6.1, the io_uring server's flags are an invalid argument."""
    refusals = "Operation not permitted|Permission denied|Function not implemented|Invalid argument"
    if refusal := re.search(f"io_uring_queue_init: ({refusals})", stderr):
        raise Skip(f"this system refuses the io_uring: {refusal[1]}")


def expect(found: object, wanted: object) -> None:
    assert found == wanted, f"found {found!r}, expected {wanted!r}"


def wait_until(condition: Callable[[], bool]) -> None:
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.01)


def run_case(case: Callable[[], None]) -> bool:
    try:
        case()
        print(f"ok - {case.__name__}", flush=True)
    except Skip as reason:
        print(f"ok - {case.__name__} # SKIP {reason}", flush=True)
    except Exception:
        print(f"not ok - {case.__name__}\n{traceback.format_exc()}", flush=True)
        return False
    return True


def main(names: dict[str, object]) -> None:
    """Runs the functions among `names` that begin with test_."""
    if "chime_create: Operation not supported" in run("retry").stderr:
        print("SKIPPED: this system gives no io_uring with futex waits")
        sys.exit(EXIT_SKIPPED)
    cases = [case for name, case in names.items() if name.startswith("test_") and callable(case)]
    sys.exit(0 if all([run_case(case) for case in cases]) else 1)
