"""Starts the example server that the second argument names, on a free loopback port."""

import re
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cases import PATIENCE, expect, program, skip_if_no_ring, wait_until

NAME = sys.argv[2]
PER_CORE = NAME == "uring-server"
LOOPS = 3 if PER_CORE else 1
LOOPBACK = "127.0.0.1"
NEVER = 3_600_000  # ms: for a timeout that a test is not about


def request_for(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: str


class Client:
    def __init__(self, port: int, source: str) -> None:
        bound = (source, 0) if source else None
        self.socket = socket.create_connection((LOOPBACK, port), PATIENCE, bound)
        self.stream = self.socket.makefile("rb", buffering=512)

    def send(self, data: bytes) -> "Client":
        self.socket.sendall(data)
        return self

    def response(self) -> Response:
        first = self.stream.readline().decode()
        assert first.startswith("HTTP/1.1 "), f"got {first!r} for a response"
        lines = (line.decode().rstrip().partition(": ") for line in iter(self.line, b"\r\n"))
        headers = {name: value for name, _, value in lines}
        body = self.stream.read(int(headers["Content-Length"])).decode()
        return Response(int(first.split()[1]), headers, body)

    def line(self) -> bytes:
        line = self.stream.readline()
        assert line, "the response was cut short"
        return line

    def get(self, path: str) -> Response:
        return self.send(request_for(path)).response()

    def expect_end(self) -> None:
        expect(self.stream.read(), b"")

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def vanish(self) -> None:
        """Closes with a reset, which cannot be taken for a half-close."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        greeting = self.next_line()
        assert greeting.startswith(f"listening on {LOOPBACK} port "), greeting
        self.port = int(greeting.split()[-1])
        self.stopping = False

    def next_line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline()

    def connect(self, source: str = "") -> Client:
        """Each loopback address that is given as `source` is another client to the server."""
        return Client(self.port, source)

    def get(self, path: str) -> Response:
        client = self.connect()
        response = client.get(path)
        client.close()
        return response

    def metrics(self) -> dict[str, float]:
        return samples_of(self.get("/metrics").body)

    def await_metric(self, name: str, value: int) -> None:
        wait_until(lambda: self.metrics()[name] == value)

    def stop(self) -> None:
        """Returns once the server has begun to stop."""
        if not self.stopping:
            self.stopping = True
            self.process.terminate()
            expect(self.next_line(), "stopping\n")

    def expect_clean_exit(self) -> None:
        expect(self.process.wait(PATIENCE), 0)
        for pool in ("timers", "work"):
            balance = self.next_line()
            assert re.fullmatch(pool + r": accepted (\d+), ended \1\n", balance), balance


def samples_of(text: str) -> dict[str, float]:
    lines = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


@contextmanager
def serving(
    idle_ms: int = NEVER,
    request_ms: int = NEVER,
    workers: int = 2,
    queue: int = 8,
    rate: int = 0,
    in_flight: int = 1000,
    launcher: Sequence[str] = (),
    options: Sequence[str] = (),
) -> Iterator[Server]:
    """At the end the server must stop cleanly, with no word from a sanitizer."""
    command = [*launcher, str(program(NAME)), "--port=0", *[f"--cores={LOOPS}"] * PER_CORE]
    command += [f"--workers={workers}", f"--queue={queue}"]
    command += [f"--rate={rate}", f"--in-flight={in_flight}"]
    command += [f"--idle-timeout={idle_ms}", f"--request-timeout={request_ms}", *options]
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            try:
                server = Server(process)
                yield server
                server.stop()
                server.expect_clean_exit()
            finally:
                process.kill()
                errors.seek(0)
                complaints = errors.read()
                skip_if_no_ring(complaints)
                assert not complaints, complaints
