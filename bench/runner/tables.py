"""Writes the results as Markdown, padded so that it reads well in a terminal too."""

import textwrap

from results import Results
from rows import NAMES, PATTERN_DRIVER, PEERS, Pattern, Row, baseline_of


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


def times(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    if ratio >= 100:
        return f"{ratio:.0f}x"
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


def cell(results: Results, workload: str, driver: str, metric: str) -> str:
    if results.failed(workload, driver):
        return "FAILED"
    return number(results.median(workload, driver, metric))


def our_headings(results: Results) -> list[str]:
    return ["chime", results.baseline] if results.baseline else ["chime"]


def our_cells(results: Results, workload: str, driver: str, metric: str) -> list[str]:
    drivers = [driver, baseline_of(driver)] if results.baseline else [driver]
    return [cell(results, workload, each, metric) for each in drivers]


def peer_cell(results: Results, row: Row, peer: str) -> str:
    rival = results.rival(row)
    text = cell(results, row.workload, peer, row.metric)
    return f"**{text}**" if rival and rival[1] == peer else text


def peer_table(results: Results) -> str:
    peers = results.peers()
    lines = [["Workload", *our_headings(results), *(PEERS[peer] for peer in peers), "Ratio"]]
    for row in results.rows():
        ours = our_cells(results, row.workload, row.driver, row.metric)
        theirs = [peer_cell(results, row, peer) for peer in peers]
        lines.append([row.label, *ours, *theirs, times(results.ratio(row))])
    return markdown(lines, range(1, len(lines[0])))


def pattern_cells(results: Results, pattern: Pattern, metric: str) -> list[str]:
    workloads = (pattern.workload, pattern.plain)
    ours, plain = (results.median(workload, PATTERN_DRIVER, metric) for workload in workloads)
    return [
        *our_cells(results, pattern.workload, PATTERN_DRIVER, metric),
        cell(results, pattern.plain, PATTERN_DRIVER, metric),
        times(ours / plain if ours and plain else None),
    ]


def pattern_table(results: Results) -> str:
    """A line for each figure. A pattern's first line names it, and its second the plain case."""
    lines = [["Pattern", "Workload", "Figure, ns", *our_headings(results), "Plain", "Ratio"]]
    for pattern in results.patterns():
        titles = iter([[pattern.caption, pattern.workload], ["", f"({pattern.plain})"]])
        for metric, name in pattern.figures:
            lines.append([*next(titles, ["", ""]), name, *pattern_cells(results, pattern, metric)])
    return markdown(lines, range(3, len(lines[0])))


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
        *([f"Baseline: chime {results.baseline_version}."] if results.baseline else []),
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
    "that ran and counts in the row. Under 1x, chime loses. 'With slack' sets the pool's `.slack` "
    "to 1 ms, and 'with spin' its `.spin` to 50 us; the peers run as in the other rows. libev has "
    "one thread and no locks, and counts only in `fire`. It is made to read the clock on each arm, "
    "as the others do; a libev program usually takes its loop's cached time. Netty does not count "
    "in `mem`, nor in `fire` without slack."
)
PRECISION_LEGEND = (
    "Precision: chime and the JDKs keep time to the nanosecond, and Asio and libevent to the "
    "microsecond. Go and libev keep finer deadlines, but sleep in whole milliseconds. Netty and "
    "Tokio round deadlines up to the millisecond. With slack, chime may start a timer 1 ms later."
)
PATTERN_LEGEND = (
    "chime alone. A workload is a name, a count (mostly of the timers pending) and the threads; "
    "its plain case is in brackets. The ratio is chime's figure over the plain case's, so lower is "
    "better. 'Mean' is that of a cancel and an arm together, or of a reset. The 99.9th percentile "
    "of a call or a link includes one reading of the clock. 'Late' is the time from a deadline to "
    "the start of the run; where timers are postponed, it is that of other timers."
)


def report(results: Results) -> str:
    parts = []
    if results.rows():
        parts += [peer_table(results), textwrap.fill(PEER_LEGEND, 100)]
        parts.append(textwrap.fill(PRECISION_LEGEND, 100))
    if results.patterns():
        parts += [pattern_table(results), textwrap.fill(PATTERN_LEGEND, 100)]
    parts.append("\n".join(textwrap.fill(line, 100) for line in conditions(results)))
    return "\n\n".join(parts)
