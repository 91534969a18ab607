"""Counts a server's system calls with strace: chime adds none to a request on the loop."""

import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from cases import Skip, expect, main, wait_until
from server import NEVER, PER_CORE, serving

REQUESTS = 500

# What the server's own I/O takes for each request, at most.
OWN_CALLS = {"io_uring_enter": 2} if PER_CORE else {"epoll_wait": 1, "recvfrom": 1, "sendto": 1}

# With .slack, a process checks once a second that the kernel still trusts the CPU's counter.
CLOCK_CHECK = ("openat", "read", "close")

# For a call that straddles the start or the end of the count.
EDGES = 2

# LeakSanitizer cannot work under ptrace, and the quarantine keeps malloc() asking for memory.
ASAN = "detect_leaks=0:quarantine_size_mb=0:thread_local_quarantine_size_kb=0"


def all_threads_sleep(pid: int) -> bool:
    """On a busy machine a worker can still be starting long after the first request."""
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(stat.read_text().rpartition(")")[2].split()[0] == "S" for stat in threads)


def calls_for(path: str, count: int) -> Counter[str]:
    """The calls of all the threads, during `count` requests on a connection that is warm."""
    trial = subprocess.run(["strace", "-D", "true"], capture_output=True, text=True, check=False)
    if trial.returncode or "exited with 0" not in trial.stderr:
        raise Skip("strace cannot trace here: " + " ".join(trial.stderr.split()))
    with tempfile.NamedTemporaryFile("r") as log:
        # With -D the server stays our child. The clock is a system call only without a vDSO.
        launcher = ["strace", "-Df", "-o", log.name, "-e", "trace=!clock_gettime"]
        launcher += ["-E", f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:{ASAN}"]
        with serving(request_ms=NEVER // 2, launcher=launcher) as server:
            client = server.connect()
            expect({client.get(path).status for _ in range(20)}, {200})
            wait_until(lambda: all_threads_sleep(server.process.pid))
            log.read()
            expect({client.get(path).status for _ in range(count)}, {200})
            names = re.findall(r"^\d+ +(\w+)\(", log.read(), re.MULTILINE)
    calls = Counter(name.replace("epoll_pwait", "epoll_wait") for name in names)
    print(f"# {count} requests for {path}: {dict(calls)}")
    return calls


def test_chime_adds_no_system_call_to_a_request_on_the_loop() -> None:
    """Each request moves its timeout twice, and passes its client's limits."""
    began = time.monotonic()
    calls = calls_for("/", REQUESTS)
    seconds = time.monotonic() - began
    for name in CLOCK_CHECK:
        assert calls.pop(name, 0) <= seconds + 1, (name, seconds)
    expect(set(calls), set(OWN_CALLS))
    for name, each in OWN_CALLS.items():
        assert REQUESTS - EDGES <= calls[name] <= each * REQUESTS + EDGES, calls


def test_a_result_wakes_a_sleeping_loop_with_one_write() -> None:
    """This also shows that the count would see calls of chime's."""
    assert 0 < calls_for("/slow?ms=2", 20)["write"] <= 20 + EDGES


if __name__ == "__main__":
    main(globals())
