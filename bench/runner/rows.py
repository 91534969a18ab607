"""The peers, the rows of the two tables, and what chime has to reach in each."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Times:
    """chime is this many times better than the best peer that counts."""

    ratio: float


@dataclass(frozen=True)
class Below:
    """chime's figure is no higher than this peer's."""

    peer: str


@dataclass(frozen=True)
class AtMost:
    """chime's figure is no higher than this."""

    limit: float


Target = Times | Below | AtMost


@dataclass(frozen=True)
class Row:
    """One figure that chime and the peers all give. Lower is better."""

    workload: str
    metric: str
    unit: str
    caption: str
    must: Target | None = None
    goal: Target | None = None
    aside: tuple[str, ...] = ("libev",)  # peers that are shown, but do not count
    driver: str = "chime"

    @property
    def label(self) -> str:
        spin = " with spin" if self.driver == "chime-spin" else ""
        return f"{self.workload}{spin}, {self.unit}"


def churn_row(pending: int, threads: int) -> Row:
    must = {1: 1.75 if pending <= 1000 else 1.25, 2: 1.5}.get(threads)
    return Row(
        f"churn {pending} {threads}",
        "wall_ns",
        "ns",
        f"Cancel and arm, {pending:,} pending" + (f", {threads} threads" if threads > 1 else ""),
        Times(must) if must else None,
        Times(3) if must else None,
    )


def peer_rows(thread_counts: list[int]) -> list[Row]:
    sizes = (1, 1000, 1_000_000)
    spin = "chime-spin"
    return [
        *(churn_row(n, threads) for threads in thread_counts for n in sizes if n >= threads),
        Row("rearm 100000", "wall_ns", "ns", "Reset, 100,000 pending", Times(2), Times(4)),
        # Netty's wheel only keeps time to the millisecond, which is what makes it cheap and small.
        Row("fire", "cpu_ns", "CPU ns", "Arm and expire", Times(1.25), Below("netty"), ("netty",)),
        Row("submit", "wall_ns", "ns", "Submit and run", Times(1.25), Times(3)),
        Row("late", "p50_us", "median us", "Lateness", Times(0.9)),
        Row("late", "p50_us", "median us", "Lateness, with spin", Times(10), Times(30), driver=spin),
        Row("late", "cpu_pct", "CPU %", "", Below("jdk17"), driver=spin),
        Row("mem", "bytes", "bytes", "Memory a timer", AtMost(72), Below("netty"), ("libev", "netty")),
    ]


@dataclass(frozen=True)
class Pattern:
    """A chime-only row, and the plain case that it is compared with."""

    caption: str
    workload: str
    plain: str


PATTERN_LIMIT = 3  # times the plain case's mean


def variation(caption: str, name: str, pending: int, threads: int = 1) -> Pattern:
    return Pattern(caption, f"{name} {pending} {threads}", f"plain {pending} 1")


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
    variation("Periodic tasks, cancelled and armed", "periodic", 100_000),
    Pattern("Periodic tasks: CPU time of a run", "periodic-runs 100000 1", "one-shot-runs 100000 1"),
    Pattern("64 threads, against 2", "plain 100000 64", "plain 100000 2"),
    Pattern("Ten million pending, against one", "plain 10000000 1", "plain 1000000 1"),
    Pattern(
        "Lateness of others as postponed timers come up",
        "postponed 1000000 1",
        "undisturbed 1000000 1",
    ),
]
