"""What a run found, how it is stored, and how chime compares with its peers."""

import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rows import IMPROVEMENTS, PEERS, Row, Table, peer_tables


@dataclass(frozen=True, order=True)
class Rival:
    figure: float
    peer: str


@dataclass
class Sitting:
    """When some of the figures were taken."""

    date: str
    commit: str  # the library's last
    disturbance: int = 0  # the share of the CPUs' time that other work took, in percent
    workloads: list[str] = field(default_factory=list)


@dataclass
class Results:
    machine: dict[str, str]
    rounds: int
    workers: int
    threads: list[int]
    versions: dict[str, str] = field(default_factory=dict)  # of chime and the peers that were built
    skipped: dict[str, str] = field(default_factory=dict)  # peer: why
    baseline: str = ""  # the revision that --baseline named
    baseline_version: str = ""
    sittings: list[Sitting] = field(default_factory=list)
    # samples[workload][driver][metric] has one value for each round.
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    failures: dict[str, dict[str, str]] = field(default_factory=dict)  # [workload][driver]: why

    def save(self, path: Path) -> None:
        """Each driver's figures for a workload are on one line."""
        text = json.dumps(asdict(self), indent=1)
        text = re.sub(r"\{\n {4}[^{}]*\}", lambda found: " ".join(found[0].split()), text)
        path.write_text(text + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text(encoding="utf-8"))
        results = Results(**fields)
        results.sittings = [Sitting(**each) for each in fields.get("sittings", [])]
        return results

    def ran(self, workload: str, driver: str) -> bool:
        return driver in self.samples.get(workload, {})

    def failed(self, workload: str, driver: str) -> bool:
        return driver in self.failures.get(workload, {})

    def median(self, workload: str, driver: str, metric: str) -> float | None:
        values = self.samples.get(workload, {}).get(driver, {}).get(metric)
        return statistics.median(values) if values and not self.failed(workload, driver) else None

    def peers(self) -> list[str]:
        return [peer for peer in PEERS if peer in self.versions]

    def rows(self, table: Table) -> list[Row]:
        return [row for row in table.rows if self.ran(row.workload, table.settings[0].driver)]

    def tables(self) -> list[Table]:
        return [table for table in peer_tables(self.threads) if self.rows(table)]

    def figure(self, row: Row, driver: str) -> float | None:
        return self.median(row.workload, driver, row.metric)

    def improved_since(self, row: Row, peer: str) -> str:
        """What is known to be better, for this row, in a later version than the one measured."""
        version = tuple(map(int, re.findall(r"\d+", self.versions[peer])))
        return " ".join(
            each.note
            for each in IMPROVEMENTS
            if each.peer == peer and version < each.version
            if row.workload.split()[0] in each.workloads
        )

    def rival(self, row: Row, thread_safe: bool = False) -> Rival | None:
        """The best peer, or the best of those that are thread-safe."""
        peers = [peer for peer in row.peers if PEERS[peer].thread_safe or not thread_safe]
        figures = [(self.figure(row, peer), peer) for peer in peers]
        rivals = (Rival(figure, peer) for figure, peer in figures if figure is not None)
        return min(rivals, default=None)

    def ratio(self, row: Row, driver: str, rival: Rival | None) -> float | None:
        """How many times better chime is than the rival."""
        ours = self.figure(row, driver)
        return rival.figure / ours if ours and rival else None

    def spread(self, metrics: tuple[str, ...]) -> float | None:
        """How far apart the rounds of a figure typically are, as a share of the figure."""
        spreads = [
            (max(values) - min(values)) / statistics.median(values)
            for drivers in self.samples.values()
            for figures in drivers.values()
            for metric, values in figures.items()
            if metric in metrics and len(values) > 1 and min(values) > 0
        ]
        return statistics.median(spreads) if spreads else None
