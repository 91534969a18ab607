"""The peers, and the rows of the two tables."""

from dataclasses import dataclass, replace

PEERS = {
    "asio": "Asio",
    "go": "Go",
    "jdk17": "JDK 17",
    "jdk25": "JDK 25",
    "libevent": "libevent",
    "netty": "Netty",
    "tokio": "Tokio",
    "libev": "libev",
}
NAMES = {"chime": "chime", **PEERS}
DEFAULT_PEERS = ("asio", "libevent", "libev")
PATTERN_DRIVER = "chime-patterns"
SLACK_DRIVER = "chime-slack"
SPIN_DRIVER = "chime-spin"
SETTINGS = {SLACK_DRIVER: " with slack", SPIN_DRIVER: " with spin"}


def baseline_of(driver: str) -> str:
    """The same driver, linked to the library that --baseline names."""
    return f"{driver}-baseline"


@dataclass(frozen=True)
class Row:
    """One figure that chime and the peers all give. Lower is better."""

    workload: str
    metric: str
    unit: str
    caption: str
    aside: tuple[str, ...] = ("libev",)  # peers that are shown, but do not count
    driver: str = "chime"

    @property
    def label(self) -> str:
        return f"{self.workload}{SETTINGS.get(self.driver, '')}, {self.unit}"


def churn_row(pending: int, threads: int) -> Row:
    callers = f", {threads} threads" if threads > 1 else ""
    caption = f"Cancel and arm, {pending:,} pending{callers}"
    return Row(f"churn {pending} {threads}", "wall_ns", "ns", caption)


def timer_rows(thread_counts: list[int]) -> list[Row]:
    """Each by default, and then with slack."""
    sizes = (1, 1000, 1_000_000)
    calls = [churn_row(n, threads) for threads in thread_counts for n in sizes if n >= threads]
    calls.append(Row("rearm 100000", "wall_ns", "ns", "Reset, 100,000 pending"))
    fire = Row("fire", "cpu_ns", "CPU ns", "Arm and expire, CPU time")
    return [
        *(each for row in calls for each in (row, replace(row, driver=SLACK_DRIVER))),
        # Netty's wheel is cheap because it keeps time to the millisecond, as chime does with slack.
        replace(fire, aside=("netty",)),
        replace(fire, aside=(), driver=SLACK_DRIVER),
    ]


def peer_rows(thread_counts: list[int]) -> list[Row]:
    median = Row("late", "p50_us", "median us", "Lateness, median")
    tail = Row("late", "p99_us", "99% us", "Lateness, 99th percentile")
    return [
        *timer_rows(thread_counts),
        Row("submit", "wall_ns", "ns", "Submit and run"),
        *(each for row in (median, tail) for each in (row, replace(row, driver=SPIN_DRIVER))),
        Row("late", "cpu_pct", "CPU %", "CPU at 2,000 timers a second", driver=SPIN_DRIVER),
        Row("mem", "bytes", "bytes", "Memory a timer", aside=("libev", "netty")),
    ]


# The figures that a pattern shows: the driver's name for each, and the table's.
Figures = tuple[tuple[str, str], ...]
CALLS = (("mean_ns", "mean"), ("p999_ns", "99.9% of a call"))
RUNS = (("mean_ns", "CPU a run"), ("p999_ns", "99.9% of an arm"))
LINKS = (("mean_ns", "mean link"), ("p999_ns", "99.9% of a link"))
FIRST = (("p50_ns", "first late, median"), ("max_ns", "first late, worst"))
LATENESS = (("mean_ns", "late, mean"), ("p999_ns", "late, 99.9%"), ("max_ns", "late, worst"))
SHORT = (("cpu_ns", "CPU a timer"), *LATENESS[:2])


@dataclass(frozen=True)
class Pattern:
    """A chime-only workload, and the plain case that it is compared with."""

    caption: str
    workload: str
    plain: str
    figures: Figures = CALLS


def variation(caption: str, name: str, pending: int, threads: int = 1) -> Pattern:
    return Pattern(caption, f"{name} {pending} {threads}", f"plain {pending} 1")


def postponement(caption: str, name: str, plain: str = "undisturbed") -> Pattern:
    return Pattern(caption, f"{name} 1000000 1", f"{plain} 1000000 1", LATENESS)


PATTERNS = [
    variation("Deadlines from seconds to hours", "spread", 1000),
    variation("Deadlines from seconds to hours", "spread", 1_000_000),
    variation("Each deadline earlier than the last", "descending", 1000),
    variation("Each deadline earlier than the last", "descending", 1_000_000),
    variation("Every other timer is due within 1 ms", "expiring", 100_000),
    variation("One thread arms, another cancels", "handoff", 100_000, 2),
    variation("Tasks with .done", "done", 1000),
    variation("Tasks with .done", "done", 1_000_000),
    variation("Reset in place of cancel and arm", "reset", 100_000),
    variation("chime_at() with a cached time", "at", 1000),
    Pattern("chime_reset_at() with a cached time", "reset-at 1000 1", "reset 1000 1"),
    Pattern("chime_reset_at() with a cached time", "reset-at 100000 1", "reset 100000 1"),
    variation("Periodic tasks, cancelled and armed", "periodic", 100_000),
    Pattern("Periodic tasks, running", "periodic-runs 100000 1", "one-shot-runs 100000 1", RUNS),
    Pattern("64 threads, against 2", "plain 100000 64", "plain 100000 2"),
    Pattern("Ten million pending, against one", "plain 10000000 1", "plain 1000000 1"),
    Pattern("A timer that arms the next", "timer-chain 1000000 1", "task-chain 1000000 1", LINKS),
    Pattern("A million with one deadline", "one-deadline 1000000 1", "one-deadline 1 1", FIRST),
    postponement("Postponed, old deadlines in 200 ms", "postponed"),
    postponement("Postponed, old deadlines in 2 ms", "postponed-2ms"),
    postponement("The same, with a busy queue", "postponed-2ms-busy", "undisturbed-busy"),
    Pattern(
        "Short timers among long ones", "short-among-long 1000000 1", "short-among-long 1 1", SHORT
    ),
    Pattern("15,360 empty shards, against 16", "empty-shards 15 1024", "empty-shards 1 16", SHORT),
]
