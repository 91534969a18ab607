"""Writes the results as Markdown, padded so that it reads well in a terminal too."""

import textwrap

from results import Results
from rows import NAMES, PATTERN_DRIVER, PATTERN_LIMIT, PEERS, AtMost, Below, Pattern, Row, Target

VERDICTS = {True: ": met", False: ": MISSED", None: ""}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


def times(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def markdown(lines: list[list[str]], numeric: range) -> str:
    """The first line is the heading, and the `numeric` columns are set to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    rule = ["-" * (width - 1) + (":" if i in numeric else "-") for i, width in enumerate(widths)]

    def pad(i: int, cell: str) -> str:
        return cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i])

    return "\n".join(
        "| " + " | ".join(pad(i, cell) for i, cell in enumerate(line)) + " |"
        for line in [lines[0], rule, *lines[1:]]
    )


def target_cell(results: Results, row: Row, target: Target | None) -> str:
    if target is None:
        return ""
    if isinstance(target, AtMost):
        wanted = f"{target.limit:g} or less"
    elif isinstance(target, Below):
        wanted = f"beat {PEERS[target.peer]}"
    else:
        wanted = f"{target.ratio:g}x"
    return wanted + VERDICTS[results.meets(row, target)]


def figure_cell(results: Results, row: Row, driver: str) -> str:
    if results.failed(row.workload, driver):
        return "FAILED"
    rival = results.rival(row)
    text = number(results.figure(row, driver))
    return f"**{text}**" if rival and rival[1] == driver else text


def peer_table(results: Results) -> str:
    peers = results.peers()
    lines = [["Workload", "chime", *(PEERS[peer] for peer in peers), "Ratio", "Must", "Goal"]]
    for row in results.rows():
        figures = [figure_cell(results, row, driver) for driver in [row.driver, *peers]]
        targets = [target_cell(results, row, target) for target in (row.must, row.goal)]
        lines.append([row.label, *figures, times(results.ratio(row)), *targets])
    return markdown(lines, range(1, len(peers) + 3))


def comparison(results: Results, pattern: Pattern, metric: str) -> tuple[list[str], float | None]:
    """The cells for a figure, its plain case and their ratio; and that ratio."""
    workloads = (pattern.workload, pattern.plain)
    ours, plain = (results.median(workload, PATTERN_DRIVER, metric) for workload in workloads)
    ratio = ours / plain if ours and plain else None
    failed = any(results.failed(workload, PATTERN_DRIVER) for workload in workloads)
    return [number(ours), number(plain), "FAILED" if failed else times(ratio)], ratio


def pattern_table(results: Results) -> str:
    figures = ["Mean, ns", "Plain", "Ratio", "99.9%, ns", "Plain", "Ratio"]
    lines = [["Pattern", "Workload", *figures, "Limit on the mean"]]
    for pattern in results.patterns():
        mean, ratio = comparison(results, pattern, "mean_ns")
        tail, _ = comparison(results, pattern, "p999_ns")
        verdict = VERDICTS[None if ratio is None else ratio <= PATTERN_LIMIT]
        lines.append([pattern.caption, pattern.workload, *mean, *tail, f"{PATTERN_LIMIT}x{verdict}"])
    return markdown(lines, range(2, 8))


def hardware(results: Results) -> str:
    return "{cpu}, {cores} cores, {kernel}".format_map(results.machine)


def conditions(results: Results) -> list[str]:
    rounds = "One round" if results.rounds == 1 else f"Medians of {results.rounds} rounds"
    details = "{l3} of L3 cache, {memory}, {system}, {compiler}; load {load} at the start, {date}"
    versions = (f"{NAMES[peer]} {version}" for peer, version in results.versions.items())
    absent = [name for peer, name in PEERS.items() if peer not in results.versions | results.skipped]
    return [
        f"{rounds} with {results.workers} workers on {hardware(results)} "
        f"({details.format_map(results.machine)}).",
        f"Versions: {'; '.join(versions)}.",
        *([f"Not run: {', '.join(absent)}."] if absent else []),
        *(f"Skipped {PEERS[peer]}: {why}." for peer, why in results.skipped.items()),
        *(
            f"FAILED: {driver} {workload}: {why}."
            for workload, drivers in results.failures.items()
            for driver, why in drivers.items()
        ),
    ]


PEER_LEGEND = (
    "Lower figures are better. The ratio is the bold figure over chime's: that of the best peer "
    "that ran and counts in the row. libev has one thread and no locks, and counts only in `fire`. "
    "Netty keeps time to the millisecond, and does not count in `fire` or `mem`."
)
PATTERN_LEGEND = (
    "chime alone; a workload is a name, the timers pending and the threads. The mean is that of a "
    "cancel and an arm together, unless the row names another. The 99.9th percentile is that of a "
    "single call, with one reading of the clock; in the row on lateness, it is of the lateness."
)


def report(results: Results) -> str:
    parts = []
    if results.rows():
        parts += [peer_table(results), textwrap.fill(PEER_LEGEND, 100)]
    if results.patterns():
        parts += [pattern_table(results), textwrap.fill(PATTERN_LEGEND, 100)]
    parts.append("\n".join(textwrap.fill(line, 100) for line in conditions(results)))
    return "\n\n".join(parts)
