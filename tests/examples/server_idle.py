"""An example server with 10,000 idle clients, and wrk beside them."""

import resource
import select
import time

from cases import PATIENCE, Skip, expect, main
from server import Client, Server, request_for, samples_of, serving
from wrk import WRK_CONNECTIONS, summary_of, wrk

IDLE_CLIENTS = 10_000
SILENT_CLIENTS = 100
OCCASIONAL_CLIENTS = 20
IDLE_TIMEOUT = 4  # seconds
REQUEST = request_for("/")


def allow_descriptors(count: int) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise Skip(f"it takes {count} file descriptors, and the hard limit is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Crowd:
    """Idle clients, watched until they are closed, and a few that make a request now and then."""

    def __init__(self, server: Server) -> None:
        self.occasional = [server.connect() for _ in range(OCCASIONAL_CLIENTS)]
        self.next_round = 0.0
        self.idle: dict[int, tuple[Client, float]] = {}
        self.answered = 0
        self.poller = select.epoll()

    def add_idle(self, client: Client, since: float) -> None:
        """`since` is from before the server can have set the timeout."""
        self.idle[client.socket.fileno()] = client, since
        self.poller.register(client.socket, select.EPOLLRDHUP)

    def attend(self, timeout: float) -> None:
        if time.monotonic() > self.next_round:
            for client in self.occasional:
                client.send(REQUEST)
            expect({client.response().status for client in self.occasional}, {200})
            self.next_round = time.monotonic() + IDLE_TIMEOUT / 10
        closed, now = self.poller.poll(timeout, 200), time.monotonic()
        for descriptor, _ in closed:
            client, since = self.idle.pop(descriptor)
            assert now - since >= IDLE_TIMEOUT, f"closed after {now - since:.4f} s"
            self.answered += client.stream.read().startswith(b"HTTP/1.1 200 ")
            client.close()


def go_idle(server: Server, crowd: Crowd, clients: list[Client]) -> None:
    """The clients finish their requests, and are joined by some that never send a byte."""
    for number, client in enumerate(clients):
        crowd.add_idle(client, time.monotonic())
        client.send(REQUEST[-2:])
        if number % (IDLE_CLIENTS // SILENT_CLIENTS) == 0:
            since = time.monotonic()
            crowd.add_idle(server.connect(), since)
            crowd.attend(0)
    limit = time.monotonic() + PATIENCE
    while crowd.idle:
        assert time.monotonic() < limit, f"{len(crowd.idle)} idle connections are still open"
        crowd.attend(0.1)


def test_idle_connections_are_all_closed_and_active_ones_never() -> None:
    allow_descriptors(IDLE_CLIENTS + 500)
    with serving(idle_ms=IDLE_TIMEOUT * 1000) as server:
        # An unfinished request is not idle, so all are open at once, however slow the machine.
        clients = [server.connect().send(REQUEST[:-2]) for _ in range(IDLE_CLIENTS)]
        with wrk(server, "/") as load:
            server.await_metric("http_connections_open", IDLE_CLIENTS + WRK_CONNECTIONS + 1)
            crowd = Crowd(server)
            go_idle(server, crowd, clients)
            metrics = samples_of(crowd.occasional[0].get("/metrics").body)
            summary = summary_of(load)
    expect(crowd.answered, IDLE_CLIENTS)
    expect(metrics["http_idle_timeouts_total"], IDLE_CLIENTS + SILENT_CLIENTS)
    expect(metrics["http_connections_open"], OCCASIONAL_CLIENTS + WRK_CONNECTIONS)
    assert "Socket errors" not in summary and "Non-2xx" not in summary, summary


if __name__ == "__main__":
    main(globals())
