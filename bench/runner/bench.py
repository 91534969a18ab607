"""Measures chime beside its peers. The tables go to standard output, progress to standard error."""

import argparse
import sys
from pathlib import Path

import chart
import drivers
import machine
import plan
import publish
import tables
from plan import Run, UsageError
from results import Results
from rows import DEFAULT_PEERS, PEERS, baseline_of

PUBLISHED_ROUNDS = 3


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
        if peer != "chime" and peer not in PEERS:
            raise argparse.ArgumentTypeError(f"no peer '{peer}'; there are {', '.join(PEERS)}")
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
    mode = parser.add_mutually_exclusive_group().add_argument
    add = parser.add_argument
    who("--all", action="store_true", help="add the other peers that can be had")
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
        metavar="A,B",
        help="rows by their first words, as in 'churn 1000,fire,spread', or tables: timers, "
        "lateness, tasks, forks, suspension, loops ('compared' is those six), backends, patterns "
        "(default: all)",
    )
    add("--baseline", metavar="REV", help="also measure the library at this git revision")
    add(
        "--rounds",
        type=positive,
        metavar="N",
        help=f"take the median of N (default: 1, or {PUBLISHED_ROUNDS} with --publish)",
    )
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
    mode("--load", type=Path, metavar="FILE", help="run nothing: show what --json wrote")
    mode("--build-only", action="store_true", help="build the drivers, and say where they are")
    mode(
        "--publish",
        action="store_true",
        help=f"with --all: save the results as {publish.RESULTS}, and redraw; with --workloads, "
        "replace only those rows",
    )
    mode("--redraw", action="store_true", help=f"draw the docs' figures from {publish.RESULTS}")
    mode("--check", action="store_true", help="fail if --redraw would change anything")
    return parser


def choose(options: argparse.Namespace) -> list[Run]:
    known = plan.every_comparison(options.threads)
    chosen = plan.named(options.workloads, known) if options.workloads else known
    return plan.runs_of(plan.with_dependents(chosen, known) if options.publish else chosen)


def build_peer(peer: str, results: Results, optional: bool) -> None:
    try:
        results.versions[peer] = drivers.build(peer)
    except drivers.DriverError as error:
        if not optional:
            raise UsageError(f"{peer}: {error}") from error
        results.skipped[peer] = str(error)
        drivers.progress(f"== Skipping {peer}")


def build(options: argparse.Namespace, wanted: list[Run], results: Results) -> list[Run]:
    """Builds only the drivers that are wanted, and returns the runs that can be made."""
    needed = dict.fromkeys(driver for _, driver in wanted)
    ours = [each for each in needed if each not in PEERS and not each.endswith(baseline_of(""))]
    old = [each for each in ours if options.baseline and baseline_of(each) in needed]
    try:
        results.versions["chime"] = drivers.build("chime", *ours)
        if options.baseline:
            results.baseline = options.baseline
            results.baseline_version = drivers.build_baseline(options.baseline, old)
    except drivers.DriverError as error:
        raise UsageError(f"chime {results.baseline}".strip() + f": {error}") from error
    for peer in PEERS:
        if peer in needed and (options.all or peer in options.peers):
            build_peer(peer, results, options.all and peer not in DEFAULT_PEERS)
    built = {*ours, *map(baseline_of, old), *results.peers()}
    return [run for run in wanted if run[1] in built and drivers.exists(run[1])]


def load(path: Path) -> Results:
    try:
        return Results.load(path)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} was not written by --json") from error


def show(options: argparse.Namespace, results: Results) -> int:
    if options.json:
        results.save(options.json)
    print(tables.report(results))
    if options.svg:
        options.svg.write_text(chart.draw(results), encoding="utf-8")
    return 1 if results.failures else 0


def measure(options: argparse.Namespace) -> int:
    if options.publish and not options.all:
        raise UsageError("--publish needs --all: a ratio must be against the best of all the peers")
    rounds = options.rounds or (PUBLISHED_ROUNDS if options.publish else 1)
    results = Results({}, rounds, options.workers, options.threads)
    runs = build(options, choose(options), results)
    if options.build_only:
        print(drivers.folder())
        return 0
    results.machine = machine.describe()  # only now is the compiler sure to be there
    old = load(publish.RESULTS) if options.publish and options.workloads else None
    if old:
        publish.require_mergeable(old, results)
    drivers.measure(runs, results)
    if options.publish:
        (publish.merged(old, results) if old else results).save(publish.RESULTS)
        publish.redraw()
    return show(options, results)


def main() -> int:
    options = command_line().parse_args()
    if options.redraw:
        publish.redraw()
    elif options.check:
        publish.check()
    else:
        return show(options, load(options.load)) if options.load else measure(options)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (UsageError, OSError) as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
