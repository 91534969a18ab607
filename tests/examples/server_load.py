"""The example server under wrk, on loopback: 10,000 idle clients, and a stop under load."""

import re
import resource
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cases import PATIENCE, Skip, expect, main, wait_until
from server import LOOPBACK, Client, Server, request_for, samples_of, serving

IDLE_CLIENTS = 10_000
IDLE_TIMEOUT = 6  # seconds; all the clients connect within it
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


def summary_of(load: subprocess.Popen[str]) -> str:
    load.send_signal(signal.SIGINT)
    summary = load.communicate(timeout=PATIENCE)[0]
    assert re.search(r" [1-9]\d* requests in", summary), summary
    return summary


def allow_descriptors(count: int) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise Skip(f"it takes {count} file descriptors, and the hard limit is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class IdleClients:
    """Each is known with a time from just before the server can have set its timeout."""

    def __init__(self, server: Server) -> None:
        self.open: dict[int, tuple[Client, float]] = {}
        self.poller = select.epoll()
        for number in range(1, IDLE_CLIENTS + 1):
            began, client = time.monotonic(), server.connect()
            self.open[client.socket.fileno()] = client, began
            self.poller.register(client.socket, select.EPOLLRDHUP)
            if number % 100 == 0:  # an answer shows that the listen backlog is empty again
                self.request(client)

    def request(self, client: Client) -> None:
        self.open[client.socket.fileno()] = client, time.monotonic()
        expect(client.get("/").status, 200)

    def reap(self, timeout: float) -> None:
        closed, now = self.poller.poll(timeout, IDLE_CLIENTS), time.monotonic()
        for descriptor, _ in closed:
            client, last_active = self.open.pop(descriptor)
            assert now - last_active >= IDLE_TIMEOUT, f"closed after {now - last_active:.4f} s"
            client.expect_end()
            client.close()


def await_closing(idle: IdleClients, occasional: list[Client]) -> None:
    """Meanwhile the occasional clients each make a request now and then."""
    limit, next_round = time.monotonic() + PATIENCE, 0.0
    while idle.open:
        assert time.monotonic() < limit, f"{len(idle.open)} idle connections are still open"
        if time.monotonic() > next_round:
            expect({client.get("/").status for client in occasional}, {200})
            next_round = time.monotonic() + IDLE_TIMEOUT / 10
        idle.reap(0.1)


def test_idle_connections_are_all_closed_and_active_ones_never() -> None:
    allow_descriptors(IDLE_CLIENTS + 500)
    with serving(idle_ms=IDLE_TIMEOUT * 1000) as server:
        idle = IdleClients(server)
        occasional = [server.connect() for _ in range(20)]
        active = len(occasional) + WRK_CONNECTIONS
        with wrk(server, "/") as load:
            wait_until(lambda: server.metrics()["http_connections_peak"] > IDLE_CLIENTS + active)
            # These time out last, so the active ones have to outlast a whole timeout.
            for client, _ in list(idle.open.values())[::100]:
                idle.request(client)
            await_closing(idle, occasional)
            metrics = samples_of(occasional[0].get("/metrics").body)
            summary = summary_of(load)
        expect({client.get("/").status for client in occasional}, {200})
    expect(metrics["http_idle_timeouts_total"], IDLE_CLIENTS)
    expect(metrics["http_connections_open"], active)
    assert "Socket errors" not in summary and "Non-2xx" not in summary, summary


def test_a_stop_under_load_is_clean() -> None:
    with serving() as server, wrk(server, "/") as quick, wrk(server, "/slow?ms=2") as slow:
        wait_until(lambda: server.metrics()['chime_completed_total{pool="work"}'] >= 200)
        wait_until(lambda: server.metrics()['chime_rejected_total{pool="work"}'] > 0)
        request = request_for("/")
        unfinished = [server.connect().send(request[:-2]) for _ in range(20)]
        server.await_metric("http_connections_open", len(unfinished) + 2 * WRK_CONNECTIONS + 1)
        server.stop()
        assert "Non-2xx" not in summary_of(quick)
        assert "Non-2xx" in summary_of(slow)
        for client in unfinished:
            expect(client.send(request[-2:]).response().status, 200)
            client.expect_end()


if __name__ == "__main__":
    main(globals())
