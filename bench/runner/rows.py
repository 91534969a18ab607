"""The peers, and the rows of the tables. In every figure, lower is better."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    name: str
    use: str
    precision: str
    thread_safe: bool = True


PEERS = {
    "asio": Peer("Asio", "Steady timers, `post()`, `make_strand()`, `co_spawn()`", "1 us"),
    "go": Peer("Go", "`time.AfterFunc()`, `go`", "1 ns, but sleeps in whole ms"),
    "stpe": Peer("Java's STPE", "`ScheduledThreadPoolExecutor`, a fixed pool", "1 ns"),
    "forkjoinpool": Peer("ForkJoinPool", "`schedule()`, `execute()`", "1 ns"),
    "libevent": Peer("libevent", "Locks, precise timers, common timeouts", "1 us"),
    "netty": Peer("Netty", "`HashedWheelTimer`", "1 ms"),
    "tokio": Peer("Tokio", "`Sleep` with no task, `spawn()`, `Waker`", "1 ms"),
    "tbb": Peer("oneTBB", "`task_group`, `parallel_invoke()`, `parallel_for()`", "no timers"),
    "rayon": Peer("Rayon", "`Scope::spawn()`, `join()`, `into_par_iter()`", "no timers"),
    "libgomp": Peer("GNU OpenMP", "`task` and `taskwait`, `parallel for`", "no timers"),
    "libomp": Peer("LLVM OpenMP", "The same, compiled by gcc too", "no timers"),
    "libev": Peer("libev", "`ev_timer`", "under 1 us, but sleeps in whole ms", False),
    "libuv": Peer("libuv", "`uv_timer_t`, `uv_queue_work()`", "1 ms, and can be early", False),
}
DEFAULT_PEERS = ("asio", "libevent", "tbb", "libgomp", "libev", "libuv")
TIMER_PEERS = (
    *("asio", "go", "stpe", "forkjoinpool", "libevent", "netty", "tokio"),
    *("libev", "libuv"),
)
FORK_PEERS = ("tbb", "rayon", "libgomp", "libomp")
POOL_PEERS = ("asio", "go", "stpe", "forkjoinpool", "libevent", "tokio", "tbb", "rayon")
PATTERN_DRIVER = "chime-patterns"
STEADY_WORKLOADS = ("mem", "open-groups 1000000 1")  # sizes, which one round is enough for


@dataclass(frozen=True)
class Improvement:
    """What a peer is known to have mended. Figures that an earlier version gave are marked."""

    peer: str
    version: tuple[int, ...]
    workloads: tuple[str, ...]  # by their first words
    note: str


IMPROVEMENTS = (
    Improvement(
        "tokio",
        (1, 26),
        ("churn", "rearm", "fire", "one-delay", "mem"),
        "Later versions of Tokio have smaller timers, as they no longer pad them.",
    ),
    Improvement(
        "tbb",
        (2022,),
        ("submit", "tree", "chain"),
        "From 2022 on, oneTBB no longer counts a group's tasks in one shared word.",
    ),
)


def baseline_of(driver: str) -> str:
    """The same driver, linked to the library that --baseline names."""
    return f"{driver}-baseline"


@dataclass(frozen=True)
class Row:
    """One figure that chime and its peers all give."""

    caption: str
    workload: str
    metric: str
    unit: str
    peers: tuple[str, ...] = TIMER_PEERS
    headline: bool = False  # it is in the README too


@dataclass(frozen=True)
class Setting:
    """A way to set chime up, and the driver that has it."""

    driver: str
    name: str


@dataclass(frozen=True)
class Table:
    """Rows that are compared with peers. The baseline is measured in the first setting."""

    key: str
    title: str
    settings: tuple[Setting, ...]
    rows: tuple[Row, ...]


def call_rows(caption: str, workload: str, headline: bool) -> list[Row]:
    return [
        Row(f"{caption}: mean", workload, "wall_ns", "ns", headline=headline),
        Row(f"{caption}: 99.9%", workload, "p999_ns", "ns", headline=headline),
    ]


def short(count: int) -> str:
    return "1M" if count == 1_000_000 else f"{count:,}"


def churn_rows(pending: int, threads: int) -> list[Row]:
    callers = f", {threads} threads" if threads > 1 else ""
    headline = (pending, threads) in ((1000, 1), (1_000_000, 2))
    caption = f"Cancel and arm, {short(pending)} pending{callers}"
    return call_rows(caption, f"churn {pending} {threads}", headline)


def timer_rows(thread_counts: list[int]) -> tuple[Row, ...]:
    loads = [(n, each) for each in thread_counts for n in (1, 1000, 1_000_000) if n >= each]
    return (
        *(row for load in loads for row in churn_rows(*load)),
        *call_rows("Reset, 100,000 pending", "rearm 100000", False),
        Row("Arm and run, CPU time", "fire", "cpu_ns", "ns", headline=True),
        Row("Arm and run with one delay, CPU time", "one-delay", "cpu_ns", "ns"),
        Row("Memory for a timer", "mem", "bytes", "bytes", headline=True),
    )


LATENESS_ROWS = (
    Row("Lateness: median", "late", "p50_us", "us", headline=True),
    Row("Lateness: 99%", "late", "p99_us", "us", headline=True),
    Row("CPU at 2,000 timers a second", "late", "cpu_pct", "%", headline=True),
)
TASK_ROWS = (
    Row("Submit and run", "submit", "wall_ns", "ns", POOL_PEERS, headline=True),
    Row("A tree of tasks", "tree", "wall_ns", "ns", ("tbb", "rayon")),
    Row("A chain of tasks", "chain", "wall_ns", "ns", ("tbb", "rayon")),
    Row("Tasks in 1,000 serial groups", "strand", "wall_ns", "ns", ("asio",)),
)
LOOP_ROWS = (
    Row("A turn with nothing due: the timers' part", "turn", "timers_ns", "ns", ("libuv",)),
    Row("The whole turn, with its poll", "turn", "wall_ns", "ns", ("libuv",)),
    Row("Offload and finish on the loop", "offload", "wall_ns", "ns", ("libuv",), headline=True),
    Row("An offload's round trip: 99%", "offload", "p99_us", "us", ("libuv",)),
)


def loop_row(kind: str, items: int) -> Row:
    caption = f"{kind.capitalize()} loop of {short(items)}: an item"
    headline = (kind, items) == ("even", 10_000)
    return Row(caption, f"{kind} {items}", "wall_ns", "ns", FORK_PEERS, headline)


FORK_ROWS = (
    Row("A fork in fib(28)", "fib 28", "wall_ns", "ns", FORK_PEERS, headline=True),
    Row("A fork in a flat loop", "flat 10000", "wall_ns", "ns", FORK_PEERS),
    Row("Merge sort of 1M: a key", "sort 1000000", "wall_ns", "ns", FORK_PEERS),
    *(loop_row(kind, items) for kind in ("even", "skewed") for items in (100, 10_000, 1_000_000)),
    Row("CPU with a loop each millisecond", "pauses 1000", "cpu_pct", "%", FORK_PEERS),
    Row("CPU time once idle", "pauses 1000", "idle_us", "us", FORK_PEERS),
)
RESUME_PEERS = ("asio", "tokio")
RESUME_ROWS = (
    Row("Suspend and resume, on one loop", "resume 64 1", "wall_ns", "ns", RESUME_PEERS, True),
    Row("Across two threads", "resume 64 2", "wall_ns", "ns", RESUME_PEERS),
    Row("Across two threads, one pair", "resume 1 2", "wall_ns", "ns", RESUME_PEERS),
    Row("The same, CPU time", "resume 1 2", "cpu_ns", "ns", RESUME_PEERS),
)


def peer_tables(thread_counts: list[int]) -> list[Table]:
    default = Setting("chime", "by default")
    slack, spin = Setting("chime-slack", "with slack"), Setting("chime-spin", "with spin")
    ways_in = Setting("chime-fd", "with chime_fd()"), Setting("chime-wake", "with .wake")
    return [
        Table("timers", "Timers", (default, slack), timer_rows(thread_counts)),
        Table("lateness", "Lateness", (default, spin), LATENESS_ROWS),
        Table("tasks", "Tasks", (default,), TASK_ROWS),
        Table("forks", "Fork and join", (default,), FORK_ROWS),
        Table("suspension", "Suspend and resume", (default,), RESUME_ROWS),
        Table("loops", "In an event loop", ways_in, LOOP_ROWS),
    ]


# The driver reports each metric twice, after "uring_" and after "futex_".
BACKEND_ROWS = (
    Row("A timer with a sleep of its own: CPU time", "sleeps 1000 1", "cpu_ns", "ns", ()),
    Row("Its lateness: median", "sleeps 1000 1", "p50_ns", "ns", ()),
    Row("Its lateness: 99%", "sleeps 1000 1", "p99_ns", "ns", ()),
    Row("Waking a worker for a task: median", "wakeups 1000 1", "p50_ns", "ns", ()),
    Row("Waking a worker for a task: 99%", "wakeups 1000 1", "p99_ns", "ns", ()),
)

# The figures that a pattern shows: the driver's name for each, and the table's.
Figures = tuple[tuple[str, str], ...]
CALLS = (("mean_ns", "mean"), ("p999_ns", "99.9% of a call"))
CHURN = (("wall_ns", "mean"), ("p999_ns", "99.9%"))
RUNS = (("mean_ns", "CPU a run"), ("p999_ns", "99.9% of an arm"))
LINKS = (("mean_ns", "mean link"), ("p999_ns", "99.9% of a link"))
FIRST = (("p50_ns", "first late, median"), ("max_ns", "first late, worst"))
LATENESS = (("mean_ns", "late, mean"), ("p999_ns", "late, 99.9%"))
SHORT = (("cpu_ns", "CPU a timer"), *LATENESS)
SUBMITS = (("mean_ns", "mean task"), ("p999_ns", "99.9% of a call"))
REQUESTS = (("mean_ns", "round trip, mean"), ("p50_ns", "round trip, median"))
MONITOR = (("busy_us", "busy, in us a second"), ("idle_us", "idle, in us a second"))


@dataclass(frozen=True)
class Pattern:
    """A chime-only workload, and the plain case, if any, that it is compared with."""

    caption: str
    workload: str
    plain: str
    figures: Figures = CALLS
    driver: str = PATTERN_DRIVER
    plain_driver: str = PATTERN_DRIVER

    @property
    def name(self) -> str:
        """What --workloads calls it."""
        return self.workload if self.driver == PATTERN_DRIVER else self.driver


def variation(caption: str, name: str, pending: int, threads: int = 1) -> Pattern:
    return Pattern(caption, f"{name} {pending} {threads}", f"plain {pending} 1")


def postponement(caption: str, name: str, plain: str = "undisturbed") -> Pattern:
    return Pattern(caption, f"{name} 1000000 1", f"{plain} 1000000 1", LATENESS)


def submission(caption: str, name: str, tasks: int) -> Pattern:
    return Pattern(caption, f"{name} {tasks} 1", "unbounded-submit 1000000 1", SUBMITS)


PATTERNS = [
    variation("A bounded pool: cancel and arm", "bounded", 1000),
    submission("A bounded pool: submit", "bounded-submit", 1_000_000),
    submission("A queue of 1,024, whose caller blocks", "blocking-submit", 200_000),
    submission("Submit, with a timer pending", "submit-beside-timer", 1_000_000),
    Pattern("A request that forks and waits", "forking-request 2000 1", "request 2000 1", REQUESTS),
    Pattern("The monitor's CPU time", "monitor 400 1", "", MONITOR),
    Pattern("A group of three timers, against the three", "group 1000 1", "three 3000 1"),
    Pattern("An open group", "open-groups 1000000 1", "", (("bytes", "memory, in bytes"),)),
    Pattern("A C++ lambda, against C", "churn 100 1", "churn 100 1", CHURN, "chime-cxx", "chime"),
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
