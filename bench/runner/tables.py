"""Writes the results as Markdown, padded so that it reads well in a terminal too."""

import textwrap

from results import Results, Rival, Sitting
from rows import BACKEND_ROWS, PATTERN_DRIVER, PATTERNS, PEERS, Pattern, Row, Table, baseline_of

BUSY = 15  # percent of the CPUs' time: other work that takes this much spoils the figures
MARK = "†"  # beside a figure of a peer that has improved since
RIVAL_HEADINGS = ["Best peer", "Ratio", "Best thread-safe peer", "Ratio"]


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if value < 9.95 else f"{value:,.0f}"


def times(ratio: float | None) -> str:
    """A loss is never rounded up to a draw."""
    if ratio is None:
        return "-"
    if ratio < 1:
        return f"{min(ratio, 0.99):.2f}x" if ratio >= 0.01 else f"{ratio:.1g}x"
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def quotient(above: float | None, below: float | None) -> str:
    return times(above / below if above and below else None)


def markdown(lines: list[list[str]], texts: int = 1) -> str:
    """The first line is the heading. All but the first `texts` columns are set to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    rule = ["-" * (width - 1) + ("-" if i < texts else ":") for i, width in enumerate(widths)]

    def pad(i: int, text: str) -> str:
        return text.ljust(widths[i]) if i < texts else text.rjust(widths[i])

    return "\n".join(
        "| " + " | ".join(pad(i, text) for i, text in enumerate(line)) + " |"
        for line in [lines[0], rule, *lines[1:]]
    )


def cell(results: Results, workload: str, driver: str, metric: str) -> str:
    if results.failed(workload, driver):
        return "FAILED"
    return number(results.median(workload, driver, metric))


def peer_cell(results: Results, row: Row, peer: str) -> str:
    text = cell(results, row.workload, peer, row.metric)
    return text + MARK if results.improved_since(row, peer) else text


def footnoted(results: Results, table: str, shown: list[tuple[Row, str]]) -> str:
    """Says what the marks mean, in a table that shows these peers in these rows."""
    notes = dict.fromkeys(results.improved_since(row, peer) for row, peer in shown)
    return f"{table}\n\n{paragraph(MARK, *notes)}" if any(notes) else table


def rivals_in(results: Results, rows: list[Row]) -> list[tuple[Row, str]]:
    rivals = ((row, results.rival(row, safe)) for row in rows for safe in (False, True))
    return [(row, rival.peer) for row, rival in rivals if rival]


def baseline_heading(results: Results) -> list[str]:
    """Its version, unless that would not tell it from the library in this checkout."""
    if not results.baseline:
        return []
    theirs, ours = results.baseline_version.split()[0], results.versions["chime"].split()[0]
    return [results.baseline if theirs == ours else theirs]


def baseline_cell(results: Results, workload: str, driver: str, metric: str) -> list[str]:
    return [cell(results, workload, baseline_of(driver), metric)] if results.baseline else []


def label(row: Row) -> str:
    return f"{row.caption}, {row.unit}"


def bracketed(texts: list[str]) -> str:
    """What the first setting gives, and in brackets the second."""
    return " ".join([texts[0], *(f"({text})" for text in texts[1:])])


def our_cell(results: Results, table: Table, row: Row) -> str:
    return bracketed([cell(results, row.workload, s.driver, row.metric) for s in table.settings])


def rival_cells(results: Results, table: Table, row: Row, rival: Rival | None) -> list[str]:
    if not rival:
        return ["-", "-"]
    ratios = [times(results.ratio(row, setting.driver, rival)) for setting in table.settings]
    return [f"{PEERS[rival.peer].name}: {peer_cell(results, row, rival.peer)}", bracketed(ratios)]


def rivals_cells(results: Results, table: Table, row: Row) -> list[str]:
    rivals = results.rival(row), results.rival(row, thread_safe=True)
    return [text for rival in rivals for text in rival_cells(results, table, row, rival)]


def comparison(results: Results, table: Table) -> str:
    """The last two columns are left out where they would add nothing."""
    rows, first = results.rows(table), table.settings[0]
    if not rows:
        return "This run did not measure these rows."
    ours = "chime " + bracketed([setting.name for setting in table.settings])
    lines = [[table.title, ours, *baseline_heading(results), *RIVAL_HEADINGS]]
    for row in rows:
        old = baseline_cell(results, row.workload, first.driver, row.metric)
        theirs = rivals_cells(results, table, row)
        lines.append([label(row), our_cell(results, table, row), *old, *theirs])
    if all(results.rival(row, thread_safe=True) in (None, results.rival(row)) for row in rows):
        lines = [line[:-2] for line in lines]
    return footnoted(results, markdown(lines), rivals_in(results, rows))


def headlines(results: Results) -> str:
    chosen = [(t, row) for t in results.tables() for row in results.rows(t) if row.headline]
    lines = [["Work", "chime", *RIVAL_HEADINGS]]
    for table, row in chosen:
        theirs = rivals_cells(results, table, row)
        lines.append([label(row), our_cell(results, table, row), *theirs])
    return footnoted(results, markdown(lines), rivals_in(results, [row for _, row in chosen]))


def peers_named(results: Results) -> str:
    *names, last = sorted((PEERS[peer].name for peer in results.peers()), key=str.lower)
    return f"The peers are {', '.join(names)} and {last}."


def peers_of(results: Results, table: Table) -> str:
    """Empty if there is only one, whose figures comparison() has given."""
    rows = results.rows(table)
    peers = [peer for peer in results.peers() if any(peer in row.peers for row in rows)]
    lines = [[table.title, *(PEERS[peer].name for peer in peers)]]
    lines += [[label(row), *(peer_cell(results, row, peer) for peer in peers)] for row in rows]
    shown = [(row, peer) for row in rows for peer in peers]
    return footnoted(results, markdown(lines), shown) if peers[1:] else ""


def every_peer(results: Results) -> str:
    return "\n\n".join(filter(None, (peers_of(results, table) for table in results.tables())))


def backends(results: Results) -> str:
    old = [f"Cost in {name}" for name in baseline_heading(results)]
    lines = [["Back ends, ns", "io_uring", "futex", "Cost of io_uring", *old]]
    drivers = [PATTERN_DRIVER, *(baseline_of(PATTERN_DRIVER) for _ in old)]
    for row in (row for row in BACKEND_ROWS if results.ran(row.workload, PATTERN_DRIVER)):
        metrics = f"uring_{row.metric}", f"futex_{row.metric}"
        figures = [cell(results, row.workload, PATTERN_DRIVER, metric) for metric in metrics]
        costs = [quotient(*(results.median(row.workload, d, m) for m in metrics)) for d in drivers]
        lines.append([row.caption, *figures, *costs])
    return markdown(lines) if lines[1:] else ""


def pattern_cells(results: Results, pattern: Pattern, metric: str) -> list[str]:
    ours, plain = (pattern.workload, pattern.driver), (pattern.plain, pattern.plain_driver)
    return [
        cell(results, *ours, metric),
        *baseline_cell(results, *ours, metric),
        cell(results, *plain, metric),
        quotient(results.median(*ours, metric), results.median(*plain, metric)),
    ]


def patterns(results: Results) -> str:
    """A line for each figure. A pattern's first line names it, and its second the plain case."""
    old = baseline_heading(results)
    lines = [["Pattern", "Workload (plain case)", "Figure, ns", "chime", *old, "Plain", "Cost"]]
    for pattern in (each for each in PATTERNS if results.ran(each.workload, each.driver)):
        plain = f"({pattern.plain})" if pattern.plain else ""
        titles = iter([[pattern.caption, pattern.name], ["", plain]])
        for metric, name in pattern.figures:
            lines.append([*next(titles, ["", ""]), name, *pattern_cells(results, pattern, metric)])
    return markdown(lines, 3) if lines[1:] else ""


def peers_used(results: Results) -> str:
    lines = [["Peer", "Version", "Through", "Thread-safe", "Precision"]]
    for key in results.peers():
        peer = PEERS[key]
        safe = "yes" if peer.thread_safe else "no"
        lines.append([peer.name, results.versions[key], peer.use, safe, peer.precision])
    return markdown(lines, len(lines[0]))


def hardware(results: Results) -> str:
    return "{cpu}, {cores} cores, {kernel}".format_map(results.machine)


def setup(results: Results) -> str:
    rounds = "One round" if results.rounds == 1 else f"Medians of {results.rounds} rounds"
    return f"{rounds} with {results.workers} workers on {hardware(results)}."


def warning(results: Results) -> str:
    busy = any(sitting.disturbance >= BUSY for sitting in results.sittings)
    return "The machine was busy, so these figures cannot be relied on." if busy else ""


def circumstances(sitting: Sitting, is_first: bool) -> str:
    what = "Measured" if is_first else f"Measured again ({', '.join(sitting.workloads)})"
    return (
        f"{what} on {sitting.date}, at commit {sitting.commit}, while other work took "
        f"{sitting.disturbance}% of the CPUs' time."
    )


def noise(results: Results) -> str:
    means = results.spread(("wall_ns", "mean_ns", "cpu_ns"))
    tails = results.spread(("p99_us", "p999_ns"))
    if means is None or tails is None:
        return ""
    return f"A mean's best and worst rounds are typically {means:.0%} apart; a tail's, {tails:.0%}."


def paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), 100, break_on_hyphens=False)


def conditions(results: Results) -> str:
    return paragraph(
        setup(results),
        "It has {l3} of L3 cache, {memory}, {system} and {compiler}.".format_map(results.machine),
        f"chime is {results.versions['chime']}.",
        f"The baseline is {results.baseline_version}." if results.baseline else "",
        *(circumstances(sitting, i == 0) for i, sitting in enumerate(results.sittings)),
        warning(results),
        noise(results),
        *(f"Skipped {PEERS[peer].name}: {why}." for peer, why in results.skipped.items()),
        *(
            f"FAILED: {driver} {workload}: {why}."
            for workload, drivers in results.failures.items()
            for driver, why in drivers.items()
        ),
    )


LEGEND = (
    "Lower figures are better. A ratio is the peer's figure over chime's, so under 1x chime loses. "
    "A cost is chime's figure over that of the case beside it. docs/performance.md has the method."
)


def report(results: Results) -> str:
    """For the terminal."""
    parts = [comparison(results, table) for table in results.tables()]
    parts += [backends(results), patterns(results)]
    if results.peers():
        parts += [every_peer(results), peers_used(results)]
    return "\n\n".join(filter(None, [*parts, paragraph(LEGEND), conditions(results)]))
