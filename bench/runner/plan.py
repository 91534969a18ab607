"""Which driver runs which workload, for the rows that were asked for."""

from dataclasses import dataclass

from rows import BACKEND_ROWS, PATTERN_DRIVER, PATTERNS, Pattern, Row, Table
from rows import baseline_of, peer_tables

Run = tuple[str, str]  # a workload and a driver


class UsageError(Exception):
    pass


@dataclass(frozen=True)
class Comparison:
    """The runs whose figures are set side by side, and the names that --workloads knows it by."""

    name: str
    groups: tuple[str, ...]
    runs: tuple[Run, ...]

    def answers_to(self, name: str) -> bool:
        return name in self.groups or f"{self.name} ".startswith(f"{name} ")

    def workloads(self) -> set[str]:
        return {workload for workload, _ in self.runs}


def of_peer_row(table: Table, row: Row) -> Comparison:
    ours = [setting.driver for setting in table.settings]
    runs = tuple((row.workload, driver) for driver in (*ours, baseline_of(ours[0]), *row.peers))
    return Comparison(row.workload, ("compared", table.key), runs)


def of_backend_row(row: Row) -> Comparison:
    runs = (row.workload, PATTERN_DRIVER), (row.workload, baseline_of(PATTERN_DRIVER))
    return Comparison(row.workload, ("backends",), runs)


def of_pattern(pattern: Pattern) -> Comparison:
    plain = [(pattern.plain, pattern.plain_driver)] if pattern.plain else []
    ours = [(pattern.workload, each) for each in (pattern.driver, baseline_of(pattern.driver))]
    return Comparison(pattern.name, ("patterns",), (*plain, *ours))


def every_comparison(thread_counts: list[int]) -> list[Comparison]:
    return [
        *(of_peer_row(table, row) for table in peer_tables(thread_counts) for row in table.rows),
        *map(of_backend_row, BACKEND_ROWS),
        *map(of_pattern, PATTERNS),
    ]


def named(names: list[str], known: list[Comparison]) -> list[Comparison]:
    for name in names:
        if not any(each.answers_to(name) for each in known):
            choices = [group for each in known for group in each.groups] + [c.name for c in known]
            listed = ", ".join(dict.fromkeys(choices))
            raise UsageError(f"no workload '{name}'; there are: {listed}")
    return [each for each in known if any(map(each.answers_to, names))]


def with_dependents(chosen: list[Comparison], known: list[Comparison]) -> list[Comparison]:
    """Adds all that share a workload with those chosen, so that no ratio spans two runs."""
    workloads = {workload for each in chosen for workload in each.workloads()}
    wider = [each for each in known if each.workloads() & workloads]
    return chosen if wider == chosen else with_dependents(wider, known)


def runs_of(chosen: list[Comparison]) -> list[Run]:
    return list(dict.fromkeys(run for each in chosen for run in each.runs))
