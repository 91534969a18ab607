"""An example server, one request at a time."""

import os
import re
import socket
import time
from pathlib import Path

from cases import PATIENCE, expect, main, run, wait_until
from server import LOOPS, NAME, NEVER, PER_CORE, request_for, samples_of, serving

ENDLESS_WORK = request_for(f"/slow?ms={NEVER}")
OTHER_CLIENT = "127.0.0.2"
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


def test_a_client_that_never_reads_meets_its_deadline() -> None:
    with serving(request_ms=200) as server:
        client = server.connect().send(b"GET /metrics HTTP/1.1\r\n\r\n" * 3000)
        wait_until(lambda: server.metrics()["http_request_timeouts_total"] > 0)
        server.await_metric("http_connections_open", 1)
        client.close()


def test_a_client_that_half_closes_gets_its_answer() -> None:
    with serving() as server:
        client = server.connect().send(request_for("/slow?ms=50"))
        client.socket.shutdown(socket.SHUT_WR)
        expect(client.response().status, 200)
        client.expect_end()


def test_every_loop_serves_and_gets_its_own_results_back() -> None:
    with serving() as server:
        count = 30 * LOOPS
        expect({server.get("/slow?ms=0").status for _ in range(count)}, {200})
        metrics = server.metrics()
    shares = [value for name, value in metrics.items() if name.startswith("http_loop_requests")]
    assert len(shares) == LOOPS and min(shares) > 0, shares
    expect((sum(shares), metrics["http_requests_total"]), (count + 1, count + 1))


def test_only_cores_are_pinned() -> None:
    usable = os.sched_getaffinity(0)
    with serving(workers=1) as server:
        expect(server.get("/slow?ms=0").status, 200)
        tasks = Path(f"/proc/{server.process.pid}/task")
        wait_until(lambda: len(list(tasks.iterdir())) == 3 + LOOPS * PER_CORE)
        threads = tasks.iterdir()
        found = sorted(sorted(os.sched_getaffinity(int(thread.name))) for thread in threads)
    cores = [[cpu] for cpu in (sorted(usable) * LOOPS)[:LOOPS]] if PER_CORE else []
    expect(found, sorted(cores + [sorted(usable)] * 3))  # the main thread, a worker, the monitor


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
        for client in clients:
            client.vanish()
        server.await_metric(QUEUED, 0)
        server.await_metric(RUNNING, 0)
        expect(server.get("/slow?ms=0").status, 200)


def histogram(text: str, name: str) -> list[int]:
    """Checks its form, and returns its cumulative counts."""
    assert f"# TYPE {name} histogram\n" in text, name
    buckets = re.findall(name + r'_bucket{le="(.*)"} (\d+)', text)
    bounds, counts = [float(le) for le, _ in buckets], [int(count) for _, count in buckets]
    expect(bounds, [2**i / 1e6 for i in range(31)] + [float("inf")])
    expect(counts, sorted(counts))
    expect(samples_of(text)[name + "_count"], counts[-1])
    return counts


def test_metrics_are_typed_and_the_histogram_adds_up() -> None:
    with serving(request_ms=200) as server:
        for client in [server.connect().send(b"GET") for _ in range(5)]:  # a timer runs for each
            expect(client.response().status, 408)
        text = server.get("/metrics").body
    types = dict(re.findall(r"# TYPE (\w+) (\w+)\n", text))
    for name in samples_of(text):
        assert re.sub(r"(_bucket|_sum|_count)?({.*})?$", "", name) in types, name
    runs = histogram(text, "chime_lateness_seconds")[-1]
    assert runs > 5 if PER_CORE else runs == 5, runs  # a resumed task runs as a timer too


def test_metrics_show_how_long_jobs_waited_and_ran() -> None:
    with serving(workers=1) as server:
        first = server.connect().send(ENDLESS_WORK)
        server.await_metric(RUNNING, 1)
        second = server.connect().send(request_for("/slow?ms=40"))
        server.await_metric(QUEUED, 1)
        time.sleep(0.04)  # for this long, one runs and the other waits
        first.vanish()
        expect(second.response().status, 200)
        text = server.get("/metrics").body
    waits, runs = histogram(text, "chime_queue_wait_seconds"), histogram(text, "chime_run_seconds")
    under_33_ms = 15
    expect((waits[-1], runs[-1], runs[under_33_ms]), (2, 2, 0))
    assert waits[under_33_ms] <= 1, waits
    samples = samples_of(text)
    assert samples["chime_queue_wait_seconds_sum"] >= 0.04, samples
    assert samples["chime_run_seconds_sum"] >= 0.08, samples


def test_requests_in_flight_are_limited_for_each_client_across_loops() -> None:
    with serving(in_flight=2) as server:
        busy = [server.connect().send(ENDLESS_WORK) for _ in range(2)]
        server.await_metric(RUNNING, 2)
        expect({server.get("/").status for _ in range(10 * LOOPS)}, {429})
        expect(server.connect(OTHER_CLIENT).get("/").status, 200)
        expect(server.metrics()["http_limited_total"], 10 * LOOPS)
        busy[0].vanish()
        server.await_metric(RUNNING, 1)
        expect({server.get("/slow?ms=0").status for _ in range(10 * LOOPS)}, {200})
        busy[1].vanish()


def test_a_clients_rate_outlives_its_connections() -> None:
    rate = 5
    with serving(rate=rate) as server:
        began = time.monotonic()
        statuses = [server.get("/").status for _ in range(rate)]
        expect(set(statuses), {200})
        while statuses[-2:] != [429, 200]:
            assert time.monotonic() - began < PATIENCE, statuses[-2:]
            statuses.append(server.get("/").status)
            time.sleep(0.005)
        assert statuses.count(200) <= rate + rate * (time.monotonic() - began), statuses
        other = server.connect(OTHER_CLIENT)
        expect({other.get("/").status for _ in range(rate)}, {200})


def test_a_quiet_client_is_forgotten_and_can_come_back() -> None:
    with serving(request_ms=200) as server:
        client = server.connect()
        expect(client.get("/").status, 200)
        wait_until(lambda: " 0 groups" in server.get("/dump").body.split("\n\n")[0])
        expect(client.get("/").status, 200)


def test_stuck_work_is_counted_once_and_shown_in_the_dump() -> None:
    with serving(workers=1, options=["--stall-after=100"]) as server:
        began = time.monotonic()
        clients = [server.connect().send(ENDLESS_WORK) for _ in range(3)]
        server.await_metric("chime_stalls_total", 1)
        assert time.monotonic() - began >= 0.1
        server.await_metric(QUEUED, 2)
        work, *loops = re.split(r"\n(?=chime )", server.get("/dump").body)
        assert re.search(r'\n +run .* for \d+\.\d+ s: task \d+ "slow work"', work), work
        assert re.search(r'\n +2 "slow work" .*, 2 queued', work), work
        expect(['"http-loop"' in loop for loop in loops], [True] * LOOPS)
        expect(server.metrics()["chime_stalls_total"], 1)
        for client in clients:
            client.vanish()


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


def test_a_stop_waits_for_abandoned_work_to_come_back() -> None:
    with serving(workers=1) as server:
        clients = [server.connect().send(ENDLESS_WORK) for _ in range(5)]
        server.await_metric(RUNNING, 1)
        server.await_metric(QUEUED, 4)
        server.stop()
        for client in clients:
            client.vanish()


def test_accepting_resumes_after_descriptors_ran_out() -> None:
    with serving(launcher=["prlimit", "--nofile=32"]) as server:
        monitor = server.connect()
        expect(monitor.get("/").status, 200)
        clients = [server.connect().send(request_for("/")) for _ in range(40)]
        pauses = "http_accept_pauses_total"
        wait_until(lambda: samples_of(monitor.get("/metrics").body)[pauses] > 0)
        for client in clients:  # all at once: each loop has a backlog, in an order of its own
            client.socket.shutdown(socket.SHUT_WR)
        expect({client.response().status for client in clients}, {200})


def test_bad_options_are_named() -> None:
    for option, complaint in {
        "--port=70000": "--port takes a number from 0 to 65535, not '70000'",
        "--idle-timeout=5s": "--idle-timeout takes a number",
        "--address=here": "'here' is not an IP address",
        "--cores=0": "--cores takes a number from 1" if PER_CORE else "see --help",
        "--colour": "see --help",
        "8080": "unexpected argument '8080'",
    }.items():
        done = run(NAME, option)
        assert done.returncode == 2 and complaint in done.stderr, done


if __name__ == "__main__":
    main(globals())
