"""Measures chime beside its peers. The tables go to standard output, progress to standard error."""

import argparse
import sys
from pathlib import Path

import chart
import drivers
import machine
import tables
from results import Results
from rows import DEFAULT_PEERS, NAMES, PATTERN_DRIVER, PATTERNS, PEERS, baseline_of, peer_rows


class UsageError(Exception):
    pass


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def names(text: str) -> list[str]:
    return list(dict.fromkeys(" ".join(name.lower().split()) for name in text.split(",")))


def thread_counts(text: str) -> list[int]:
    return sorted({positive(name) for name in names(text)})


def peer_names(text: str) -> list[str]:
    peers = [name.replace(" ", "") for name in names(text)]
    for peer in peers:
        if peer not in NAMES:
            raise argparse.ArgumentTypeError(f"no peer '{peer}'; there are {', '.join(NAMES)}")
    return peers


def output_file(text: str) -> Path:
    """Checked now, so that a mistake does not cost a whole run."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' is not a file in a folder that exists")
    return path


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    who = parser.add_mutually_exclusive_group().add_argument
    add = parser.add_argument
    who("--all", action="store_true", help="add the JVM, Go and Rust peers that can be had")
    who(
        "--peers",
        type=peer_names,
        default=DEFAULT_PEERS,
        metavar="A,B",
        help=f"of {', '.join(PEERS)}; or chime, for none (default: {','.join(DEFAULT_PEERS)})",
    )
    add(
        "--workloads",
        type=names,
        default=["compared", "patterns"],
        metavar="A,B",
        help="rows by their first words, as in 'churn 1000,fire,spread'; "
        "'compared' and 'patterns' stand for the two tables (default: both)",
    )
    add("--baseline", metavar="REV", help="also measure the library at this git revision")
    add("--rounds", type=positive, default=1, metavar="N", help="take the median of N (default: 1)")
    add(
        "--threads",
        type=thread_counts,
        default=[1, 2],
        metavar="N,M",
        help="numbers of calling threads for churn (default: 1,2)",
    )
    add("--workers", type=positive, default=2, metavar="N", help="threads of a pool (default: 2)")
    add("--json", type=output_file, metavar="FILE", help="write every figure of every round")
    add("--svg", type=output_file, metavar="FILE", help="write a chart")
    add("--load", type=Path, metavar="FILE", help="run nothing: show what --json wrote")
    add("--build-only", action="store_true", help="build the drivers, and say where they are")
    return parser


def choose(options: argparse.Namespace) -> set[str]:
    """The workloads that --workloads names."""
    groups = {
        "compared": [row.workload for row in peer_rows(options.threads)],
        "patterns": [pattern.workload for pattern in PATTERNS],
    }
    known = list(dict.fromkeys(groups["compared"] + groups["patterns"]))
    chosen: set[str] = set()
    for name in options.workloads:
        matches = groups.get(name) or [w for w in known if f"{w} ".startswith(f"{name} ")]
        if not matches:
            raise UsageError(f"no workload '{name}'; there are: {', '.join([*groups, *known])}")
        chosen.update(matches)
    return chosen


def with_baseline(driver: str, results: Results) -> list[str]:
    """Leaves out a driver that was not built: that of a library with no .slack."""
    both = [driver, baseline_of(driver)] if results.baseline else [driver]
    return [each for each in both if drivers.exists(each)]


def plan(chosen: set[str], results: Results) -> list[tuple[str, str]]:
    """The workload and driver of each run in a round."""
    runs = []
    for row in peer_rows(results.threads):
        if row.workload in chosen:
            ours = with_baseline(row.driver, results)
            runs += [(row.workload, driver) for driver in [*ours, *results.peers()]]
    for pattern in PATTERNS:
        if pattern.workload in chosen:
            ours = with_baseline(PATTERN_DRIVER, results)
            runs += [(pattern.plain, PATTERN_DRIVER), *((pattern.workload, each) for each in ours)]
    return list(dict.fromkeys(runs))


def build_baseline(revision: str, results: Results) -> None:
    try:
        results.baseline_version = drivers.build_baseline(revision)
    except drivers.DriverError as error:
        raise UsageError(f"baseline {revision}: {error}") from error
    results.baseline = revision


def build(options: argparse.Namespace, chosen: set[str]) -> Results:
    results = Results(machine.describe(), options.rounds, options.workers, options.threads)
    if options.baseline:
        build_baseline(options.baseline, results)
    compared = any(row.workload in chosen for row in peer_rows(options.threads))
    peers = (PEERS if options.all else options.peers) if compared else []
    for peer in dict.fromkeys(["chime", *peers]):
        try:
            results.versions[peer] = drivers.build(peer)
        except drivers.DriverError as error:
            if not options.all or peer in ("chime", *DEFAULT_PEERS):
                raise UsageError(f"{peer}: {error}") from error
            results.skipped[peer] = str(error)
            drivers.progress(f"== Skipping {peer}")
    results.machine["compiler"] = machine.compiler()
    return results


def load(path: Path) -> Results:
    try:
        return Results.load(path)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} was not written by --json") from error


def main() -> int:
    options = command_line().parse_args()
    if options.load:
        results = load(options.load)
    else:
        chosen = choose(options)
        results = build(options, chosen)
        if options.build_only:
            print(drivers.folder())
            return 0
        drivers.measure(plan(chosen, results), results)
    print(tables.report(results))
    if options.json:
        results.save(options.json)
    if options.svg:
        options.svg.write_text(chart.draw(results), encoding="utf-8")
    return 1 if results.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (UsageError, OSError) as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
