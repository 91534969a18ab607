"""The demo and the short examples print what they should, and nothing in them comes early."""

import errno
import os
import re

from cases import expect, main, run, skip_if_no_ring


def output_of(name: str) -> str:
    done = run(name)
    skip_if_no_ring(done.stderr)
    assert (done.returncode, done.stderr) == (0, ""), done
    return done.stdout


def timeline(name: str) -> list[tuple[int, str]]:
    """The program's lines, each as its time in whole milliseconds and its text."""
    lines = (line.split(" ms: ") for line in output_of(name).splitlines())
    return [(int(time), text) for time, text in lines]


def test_retry_backs_off_until_it_succeeds() -> None:
    times, texts = zip(*timeline("retry"))
    expect(texts, (*(f"attempt {n} failed" for n in range(1, 6)), "attempt 6 succeeded"))
    for before, after, backoff in zip(times, times[1:], [10, 20, 40, 80, 100]):
        assert after - before >= backoff, times


def test_debounce_saves_after_a_pause_and_loses_nothing() -> None:
    events = timeline("debounce")
    edits = [time for time, text in events if text.startswith("edit")]
    saves = [(time, text) for time, text in events if text.startswith("saved")]
    expect(len(edits), 15)
    assert 0 < len(saves) < len(edits), events
    expect(saves[-1][1], "saved 15 edits")
    assert saves[-1][0] >= edits[-1] + 100, events


def test_hedged_request_takes_the_first_answer_and_stops_the_rest() -> None:
    events = timeline("hedged-request")
    times = {text.removeprefix("replica "): time for time, text in events}
    winner = {"2 is asked", "2 answers", "2 has won"}
    # On a machine that stalls, the race can be over before the first call has a worker.
    assert set(times) in (winner | {"1 is asked", "1 is given up"}, winner), events
    expect(events[-1][1], "replica 2 has won")
    assert times["2 is asked"] >= 50 and times["2 answers"] >= times["2 is asked"] + 10, events


def test_parallel_map_completes_or_ends_at_the_first_failure() -> None:
    good, bad = output_of("parallel-map").splitlines()
    expect(good, "mapped 100000 of 100000: 77031 takes the most steps, 350")
    mapped = re.fullmatch(rf"mapped (\d+) of 100000: {os.strerror(errno.EDOM)}", bad)
    assert mapped and int(mapped[1]) < 100000, bad


def test_serial_connection_loses_no_message() -> None:
    *acks, last_words = output_of("serial-connection").splitlines()
    expect(last_words, "closed after 1000 messages: goodbye")
    expect(sum(int(ack.removeprefix("acknowledged ").removesuffix(" more")) for ack in acks), 1000)


def test_uring_loop_times_out_after_the_last_message() -> None:
    *messages, (end, last_words) = timeline("uring-loop")
    assert 1 <= len(messages) <= 3, messages
    for number, (time, text) in enumerate(messages, 1):
        expect(text, f"message {number}")
        assert time >= 50 * number, messages
    expect(last_words, "timed out")
    assert end >= messages[-1][0] + 200, (messages, end)


def test_manual_clock_runs_a_whole_day() -> None:
    wanted = [
        "heartbeat: 1440 runs, the last at 24:00",
        "log rotation: 24 runs, the last at 23:15",
        "backup: 1 runs, the last at 03:00",
        "idle logout: 1 runs, the last at 00:50",
    ]
    expect(output_of("manual-clock").splitlines()[:4], wanted)


def test_demo_accounts_for_a_million_timers() -> None:
    text = output_of("demo")
    backend = {"uring": "io_uring", "futex": "futex"}[os.environ["CHIME_BACKEND"]]
    balance = re.search(r"accepted (\d+) = ended \1 \(50000 expired", text)
    assert balance and int(balance[1]) > 1_050_000, text
    for part in (f"back end {backend}", " pending ", "bytes a timer", "#", "\n0 ran early"):
        assert part in text, (part, text)
    assert re.search(r", 1 ms of slack\n.* they shared [1-9]\d* wake-ups\n", text, re.S), text
    expect(re.findall(r"(\w+) +\d+ ns a call", text), ["arm", "reset", "cancel"])


if __name__ == "__main__":
    main(globals())
