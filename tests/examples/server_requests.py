"""The example server, one request at a time."""

import re
import resource
import socket
import struct
import time

from cases import expect, main, run, wait_until
from server import NEVER, request_for, samples_of, serving

ENDLESS_WORK = request_for(f"/slow?ms={NEVER}")
RUNNING, QUEUED = 'chime_running{pool="work"}', 'chime_queued{pool="work"}'


def test_pipelined_requests_are_answered_in_order() -> None:
    with serving() as server:
        paths = ["/", "/slow?ms=20", "/missing", "/slow?ms=soon", "/slow?ms=0", "/"]
        client = server.connect().send(b"".join(map(request_for, paths)))
        expect([client.response().status for _ in paths], [200, 200, 404, 400, 200, 200])
        expect(client.get("/").body, "Hello from chime\n")


def test_responses_wait_for_a_client_that_reads_late() -> None:
    with serving() as server:
        count = 3000  # more than the sockets' buffers hold
        client = server.connect().send(b"GET /metrics HTTP/1.1\r\n\r\n" * count)
        time.sleep(0.3)
        expect({client.response().status for _ in range(count)}, {200})


def test_head_has_no_body() -> None:
    with serving() as server:
        client = server.connect().send(b"HEAD / HTTP/1.0\r\n\r\n")
        assert client.stream.read().endswith(b"Length: 17\r\nConnection: close\r\n\r\n")


def test_requests_that_end_the_connection() -> None:
    statuses = {
        b"GET / HTTP/1.0\r\n\r\n": 200,
        b"GET / HTTP/1.1\r\nconnection:  Close\r\n\r\n": 200,
        b"\r\n\r\n": 400,
        b"GET\r\n\r\n": 400,
        b"GET /\r\n\r\n": 400,
        b"GET /\0 HTTP/1.1\r\n\r\n": 400,
        b"GET / HTTP/1.1\r\nno colon\r\n\r\n": 400,
        b"GET / HTTP/1.1\r\nContent-Length: 10\r\n\r\n": 413,
        b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n": 413,
        b"GET /".ljust(4096, b"a"): 431,
        b"PUT / HTTP/1.1\r\n\r\n": 501,
    }
    with serving() as server:
        for request, status in statuses.items():
            client = server.connect().send(request)
            response = client.response()
            expect((response.status, response.headers["Connection"]), (status, "close"))
            client.expect_end()


def test_an_unfinished_request_meets_its_deadline() -> None:
    with serving(request_ms=200) as server:
        client, began = server.connect(), time.monotonic()
        expect(client.send(b"GET / HT").response().status, 408)
        assert time.monotonic() - began >= 0.2
        client.expect_end()


def test_the_deadline_stops_work_running_or_queued() -> None:
    with serving(request_ms=300, workers=1) as server:
        began = time.monotonic()
        for client in [server.connect().send(ENDLESS_WORK) for _ in range(3)]:
            expect(client.response().status, 504)
            assert time.monotonic() - began >= 0.3
        server.await_metric(RUNNING, 0)
        expect(server.metrics()["http_request_timeouts_total"], 3)


def test_a_request_in_progress_is_not_idle() -> None:
    with serving(idle_ms=1000) as server:
        began = time.monotonic()
        client = server.connect()
        expect(client.get("/slow?ms=1200").status, 200)
        client.expect_end()
        assert time.monotonic() - began >= 2.2


def test_a_full_pool_gives_503_until_clients_leave() -> None:
    with serving(workers=1, queue=1) as server:
        clients = []
        for metric in (RUNNING, QUEUED):
            clients.append(server.connect().send(ENDLESS_WORK))
            server.await_metric(metric, 1)
        expect(server.get("/slow?ms=0").status, 503)
        expect(server.get("/").status, 200)
        expect(server.metrics()['chime_rejected_total{pool="work"}'], 1)
        for client in clients:  # with a reset, which cannot be taken for a half-close
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        server.await_metric(QUEUED, 0)
        server.await_metric(RUNNING, 0)
        expect(server.get("/slow?ms=0").status, 200)


def test_metrics_are_typed_and_the_histogram_adds_up() -> None:
    with serving() as server:
        for _ in range(5):  # each comes back to the loop through a timer
            expect(server.get("/slow?ms=1").status, 200)
        text = server.get("/metrics").body
    samples, types = samples_of(text), dict(re.findall(r"# TYPE (\w+) (\w+)\n", text))
    expect(types["chime_lateness_seconds"], "histogram")
    for name in samples:
        assert re.sub(r"(_bucket|_sum|_count)?({.*})?$", "", name) in types, name
    buckets = re.findall(r'chime_lateness_seconds_bucket{le="(.*)"} (\d+)', text)
    bounds, counts = [float(le) for le, _ in buckets], [int(count) for _, count in buckets]
    expect(bounds, [2**i / 1e6 for i in range(31)] + [float("inf")])
    expect(counts, sorted(counts))
    expect((counts[-1], samples["chime_lateness_seconds_count"]), (5, 5))


def test_a_stop_answers_what_has_begun_and_closes_the_idle() -> None:
    with serving() as server:
        idle = server.connect()
        unfinished = server.connect().send(b"GET /slow?ms=100 HTTP/1.1\r\n")
        expect(idle.get("/").status, 200)
        server.stop()
        idle.expect_end()
        response = unfinished.send(b"\r\n").response()
        expect((response.status, response.headers["Connection"]), (200, "close"))
        unfinished.expect_end()


def test_accepting_resumes_after_descriptors_ran_out() -> None:
    with serving() as server:
        monitor = server.connect()
        expect(monitor.get("/").status, 200)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (32, 32))
        clients = [server.connect().send(request_for("/")) for _ in range(40)]
        timer_runs = "chime_lateness_seconds_count"  # only the end of a pause is one
        wait_until(lambda: samples_of(monitor.get("/metrics").body)[timer_runs] > 0)
        for client in clients:
            expect(client.response().status, 200)
            client.close()


def test_bad_options_are_named() -> None:
    for option, complaint in {
        "--port=70000": "--port takes a number from 0 to 65535, not '70000'",
        "--idle-timeout=5s": "--idle-timeout takes a number",
        "--address=here": "'here' is not an IP address",
        "--colour": "see --help",
        "8080": "unexpected argument '8080'",
    }.items():
        done = run("http-server", option)
        assert done.returncode == 2 and complaint in done.stderr, done


if __name__ == "__main__":
    main(globals())
