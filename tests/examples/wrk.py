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


@contextmanager
def wrk(server: Server, path: str) -> Iterator[subprocess.Popen[str]]:
    options = ["-t1", f"-c{WRK_CONNECTIONS}", f"-d{PATIENCE}s", f"--timeout={PATIENCE}s"]
    command = ["wrk", *options, f"http://{LOOPBACK}:{server.port}{path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def catches_interrupts(pid: int) -> bool:
    caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[0]
    return bool(int(caught, 16) & 1 << signal.SIGINT - 1)


def summary_of(load: subprocess.Popen[str]) -> str:
    wait_until(lambda: catches_interrupts(load.pid))
    load.send_signal(signal.SIGINT)
    summary = load.communicate(timeout=PATIENCE)[0]
    assert re.search(r" [1-9]\d* requests in", summary), summary
    return summary
