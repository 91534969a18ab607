"""Load for an example server, on loopback. It stops by itself if the test does not stop it."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cases import PATIENCE, wait_until
from server import LOOPBACK, Server

WRK_CONNECTIONS = 32


def status_of(pid: int, field: str) -> str:
    return str(re.findall(rf"{field}:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[0])


def await_start(pid: int) -> None:
    """wrk sets a handler, then sleeps for its duration. A SIGINT in between would not end that."""
    wait_until(lambda: bool(int(status_of(pid, "SigCgt"), 16) & 1 << signal.SIGINT - 1))
    wait_until(lambda: status_of(pid, "State") == "S")


@contextmanager
def wrk(server: Server, path: str) -> Iterator[subprocess.Popen[str]]:
    options = ["-t1", f"-c{WRK_CONNECTIONS}", f"-d{PATIENCE}s", f"--timeout={PATIENCE}s"]
    command = ["wrk", *options, f"http://{LOOPBACK}:{server.port}{path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            await_start(process.pid)
            yield process
        finally:
            process.kill()


def summary_of(load: subprocess.Popen[str]) -> str:
    load.send_signal(signal.SIGINT)
    summary = load.communicate(timeout=PATIENCE)[0]
    assert re.search(r" [1-9]\d* requests in", summary), summary
    return summary
