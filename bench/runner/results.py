"""What a run found, how it is stored, and how chime compares with its peers."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rows import PATTERN_DRIVER, PATTERNS, PEERS, Pattern, Row, peer_rows


@dataclass
class Results:
    machine: dict[str, str]
    rounds: int
    workers: int
    threads: list[int]
    versions: dict[str, str] = field(default_factory=dict)  # of the peers that were built
    skipped: dict[str, str] = field(default_factory=dict)  # peer: why
    baseline: str = ""  # the revision that --baseline named
    baseline_version: str = ""
    # samples[workload][driver][metric] has one value for each round.
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    failures: dict[str, dict[str, str]] = field(default_factory=dict)  # [workload][driver]: why

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text(encoding="utf-8")))

    def failed(self, workload: str, driver: str) -> bool:
        return driver in self.failures.get(workload, {})

    def median(self, workload: str, driver: str, metric: str) -> float | None:
        values = self.samples.get(workload, {}).get(driver, {}).get(metric)
        return statistics.median(values) if values and not self.failed(workload, driver) else None

    def peers(self) -> list[str]:
        return [peer for peer in PEERS if peer in self.versions]

    def rows(self) -> list[Row]:
        return [row for row in peer_rows(self.threads) if row.workload in self.samples]

    def patterns(self) -> list[Pattern]:
        return [p for p in PATTERNS if PATTERN_DRIVER in self.samples.get(p.workload, {})]

    def figure(self, row: Row, driver: str) -> float | None:
        return self.median(row.workload, driver, row.metric)

    def rival(self, row: Row) -> tuple[float, str] | None:
        """The figure and name of the best peer that counts in this row."""
        counting = [peer for peer in self.peers() if peer not in row.aside]
        figures = [(self.figure(row, peer), peer) for peer in counting]
        return min(((figure, peer) for figure, peer in figures if figure is not None), default=None)

    def ratio(self, row: Row) -> float | None:
        """How many times better chime is than its rival."""
        ours, rival = self.figure(row, row.driver), self.rival(row)
        return rival[0] / ours if ours and rival else None
