"""An example server under wrk, with slow work going to the workers and coming back."""

import time

from cases import expect, main, wait_until
from server import NEVER, request_for, serving
from wrk import WRK_CONNECTIONS, summary_of, wrk

REQUEST = request_for("/")
COMPLETED = 'chime_completed_total{pool="work"}'


def test_each_result_wakes_its_loop() -> None:
    """With one client, no other traffic can make up for a wake-up that is lost."""
    with serving() as server:
        client = server.connect()
        expect({client.get("/slow?ms=0").status for _ in range(1000)}, {200})


def test_no_result_is_lost_on_its_way_back() -> None:
    """One that was would leave its connection open for good, and the server could not stop."""
    with serving(queue=2 * WRK_CONNECTIONS) as server, wrk(server, "/slow?ms=0") as load:
        wait_until(lambda: server.metrics()[COMPLETED] >= 2000)
        summary = summary_of(load)
        server.await_metric("http_connections_open", 1)
    assert "Socket errors" not in summary and "Non-2xx" not in summary, summary


def test_clients_vanish_at_every_stage() -> None:
    """The server waits to read, has a job running or waits to write, or is timing them out."""
    stages = [b"", REQUEST[:-2], request_for(f"/slow?ms={NEVER}"), request_for("/metrics") * 100]
    with serving(idle_ms=50, request_ms=50) as server, wrk(server, "/slow?ms=0") as load:
        for pause in range(0, 70, 5):
            clients = [server.connect().send(data) for data in stages * 10]
            time.sleep(pause / 1000)
            for number, client in enumerate(clients):
                (client.vanish if number % 3 else client.close)()
        summary_of(load)


def test_a_client_past_its_limits_leaves_room_for_another() -> None:
    """All of the first one's jobs may be in the queue at once, if the workers are slow to look."""
    with serving(queue=4 + 1, in_flight=4) as server, wrk(server, "/slow?ms=2") as load:
        wait_until(lambda: server.metrics()["http_limited_total"] > 0)
        other = server.connect("127.0.0.2")
        expect({other.get("/slow?ms=0").status for _ in range(50)}, {200})
        assert "Non-2xx" in summary_of(load)


def test_a_stop_under_load_is_clean() -> None:
    with serving() as server, wrk(server, "/") as quick, wrk(server, "/slow?ms=2") as slow:
        wait_until(lambda: server.metrics()[COMPLETED] >= 200)
        wait_until(lambda: server.metrics()['chime_rejected_total{pool="work"}'] > 0)
        unfinished = [server.connect().send(REQUEST[:-2]) for _ in range(20)]
        server.await_metric("http_connections_open", len(unfinished) + 2 * WRK_CONNECTIONS + 1)
        server.stop()
        assert "Non-2xx" not in summary_of(quick)
        assert "Non-2xx" in summary_of(slow)
        for client in unfinished:
            expect(client.send(REQUEST[-2:]).response().status, 200)
            client.expect_end()


if __name__ == "__main__":
    main(globals())
