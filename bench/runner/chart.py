"""Draws chime against the best peer of each row, as SVG."""

import textwrap
from html import escape

from results import Results
from rows import PEERS, SLACK_DRIVER, SPIN_DRIVER, Row
from tables import PRECISION_LEGEND, hardware, number, times

WIDTH, MARGIN, TOP, LINE_HEIGHT, GROUP_GAP = 900, 24, 76, 18, 14
BARS_LEFT, BAR_LENGTH, BAR_HEIGHT = 340, 220, 15
INK, FAINT, OURS, THEIRS, LOSS = "#1f2328", "#59636e", "#0969da", "#afb8c1", "#bc4c00"
# The name and colour of each of chime's bars.
STYLES = {
    "chime": ("chime", OURS),
    SLACK_DRIVER: ("chime, 1 ms slack", "#54aeff"),
    SPIN_DRIVER: ("chime, 50 µs spin", "#8250df"),
}
WHO_COUNTS = (
    "libev has one thread, is made to read the clock on each arm, and counts only for expiry. "
    "Netty does not count for memory, nor for expiry without slack."
)


def text(x: float, y: float, words: str, colour: str = INK, size: int = 13, more: str = "") -> str:
    style = f'fill="{colour}" font-size="{size}" {more}'.strip()
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(y: float, share: float, colour: str, label: str) -> list[str]:
    length = max(1, BAR_LENGTH * share)
    box = f'x="{BARS_LEFT}" y="{y:.0f}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"'
    return [f'<rect {box} fill="{colour}"/>', text(BARS_LEFT + length + 6, y + 12, label, FAINT, 12)]


def verdict(y: float, ratio: float, peer: str) -> list[str]:
    colour, bold = OURS if ratio >= 1 else LOSS, 'font-weight="bold" text-anchor="end"'
    return [
        text(WIDTH - 110, y + 13, times(ratio).replace("x", "×"), colour, 14, bold),
        text(WIDTH - 104, y + 13, f"vs {PEERS[peer]}", FAINT, 12),
    ]


def groups(results: Results) -> dict[str, list[Row]]:
    """The rows that have both figures, by caption: a workload's settings share one scale."""
    found: dict[str, list[Row]] = {}
    for row in results.rows():
        if results.ratio(row):
            found.setdefault(row.caption, []).append(row)
    return found


def draw_group(results: Results, rows: list[Row], y: int) -> tuple[list[str], int]:
    """A bar for each of chime's settings, then one for each rival; and the y below them."""
    pairs = [(row, results.figure(row, row.driver) or 0, results.rival(row)) for row in rows]
    rivals = dict.fromkeys(rival for _, _, rival in pairs if rival)
    bars = [(ours, *STYLES[row.driver]) for row, ours, _ in pairs]
    bars += [(theirs, PEERS[peer], THEIRS) for theirs, peer in rivals]
    longest = max(figure for figure, _, _ in bars)
    unit = rows[0].unit.split()[-1].replace("us", "µs")
    shapes = [text(MARGIN, y + 12, rows[0].caption)]
    for i, (figure, name, colour) in enumerate(bars):
        label = f"{name}: {number(figure)} {unit}"
        shapes += bar(y + i * LINE_HEIGHT, figure / longest, colour, label)
    for i, (_, ours, rival) in enumerate(pairs):
        if rival:
            shapes += verdict(y + i * LINE_HEIGHT, rival[0] / ours, rival[1])
    return shapes, y + len(bars) * LINE_HEIGHT + GROUP_GAP


def notes(results: Results) -> list[str]:
    peers = "Peers: " + ", ".join(PEERS[peer] for peer in results.peers()) + "."
    paragraphs = (peers, WHO_COUNTS, PRECISION_LEGEND)
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 130)]


def draw(results: Results) -> str:
    title = "chime against the best peer in each workload"
    subtitle = "Shorter is better; each group of bars has its own scale. " + hardware(results) + "."
    shapes = [text(MARGIN, 34, title, INK, 18, 'font-weight="bold"'), text(MARGIN, 56, subtitle, FAINT)]
    y = TOP
    for rows in groups(results).values():
        drawn, y = draw_group(results, rows, y)
        shapes += drawn
    for note in notes(results):
        shapes.append(text(MARGIN, y + 12, note, FAINT, 12))
        y += LINE_HEIGHT
    height = y + 14
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" role="img">',
            f"<title>{title}</title>",
            f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
