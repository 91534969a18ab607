"""Draws chime's ratio to the best peer of each row, as SVG."""

import math
from html import escape

from results import Results
from rows import PEERS, Row, Table
from tables import MARK, number, setup, times, warning

WIDTH, MARGIN, TOP = 1000, 24, 112
ROW_HEIGHT, HEADING_HEIGHT, LINE_HEIGHT, BAR_HEIGHT = 29, 32, 17, 10
INK, FAINT, RULE, BAND = "#1f2328", "#59636e", "#e6eaef", "#f0f3f6"
WINS, LOSSES = ("#0969da", "#80bfff"), ("#bc4c00", "#ffb77c")  # for each setting
FONTS = "Helvetica, Arial, sans-serif"
BOLD, CENTRED = 'font-weight="bold"', 'text-anchor="middle"'

# A panel names the peer at its left, and has a logarithmic scale on both sides of its axis.
PANELS = ((330, "Against the best peer", False), (666, "Against the best thread-safe peer", True))
AXIS, DOUBLING, REACH = 192, 30, 3  # pixels to the axis and for a factor of 2; doublings a side
TICKS = {-3: "1/8", -2: "1/4", -1: "1/2", 0: "1×", 1: "2×", 2: "4×", 3: "8×"}  # by doublings

NOTES = (
    "Precision: 1 ns for chime and Java's pools, 1 µs for Asio and libevent, and 1 ms for Netty, "
    "Tokio and libuv. Go and libev sleep in whole milliseconds.",
    "Slack lets chime start a timer 1 ms later; with spin it wakes 50 µs early and spins. "
    "A bar ends at 8× or 1/8, whatever its ratio.",
    "libev and libuv are not thread-safe. Both are made to read the clock on each arm, as the "
    f"others do. {MARK} marks a peer that has improved since.",
)


def text(x: float, y: float, words: str, colour: str = INK, size: int = 13, more: str = "") -> str:
    style = f'fill="{colour}" font-size="{size}" {more}'.strip()
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def offset(ratio: float) -> float:
    return DOUBLING * max(-REACH, min(REACH, math.log2(ratio)))


def bar(axis: float, y: float, ratio: float, setting: int) -> list[str]:
    """A loss has its label across the axis, where there is always room."""
    length, colours = offset(ratio), WINS if ratio >= 1 else LOSSES
    label = times(ratio).replace("x", "×")
    return [
        box(axis + min(0, length), y, max(1, abs(length)), BAR_HEIGHT, colours[setting]),
        text(axis + max(0, length) + 5, y + 9, label, colours[0], 11, "" if setting else BOLD),
    ]


def draw_row(results: Results, table: Table, row: Row, y: float) -> list[str]:
    unit = {"us": " µs", "%": "%", "bytes": " B"}.get(row.unit, f" {row.unit}")
    top = y + (ROW_HEIGHT - len(table.settings) * (BAR_HEIGHT + 1)) / 2
    shapes = [text(MARGIN, y + 19, row.caption, size=12)]
    shapes.append(box(MARGIN, y + ROW_HEIGHT - 1, WIDTH - 2 * MARGIN, 1, BAND))
    for left, _, thread_safe in PANELS:
        rival = results.rival(row, thread_safe)
        if not rival:
            shapes.append(text(left, y + 19, "no such peer", FAINT, 11))
            continue
        theirs = f"{PEERS[rival.peer].name}: {number(rival.figure)}{unit}"
        theirs += MARK if results.improved_since(row, rival.peer) else ""
        shapes.append(text(left, y + 19, theirs, FAINT, 11))
        for i, setting in enumerate(table.settings):
            if ratio := results.ratio(row, setting.driver, rival):
                shapes += bar(left + AXIS, top + i * (BAR_HEIGHT + 1), ratio, i)
    return shapes


def draw_heading(table: Table, y: float) -> list[str]:
    shapes = [box(MARGIN - 8, y + 4, WIDTH - 2 * MARGIN + 16, HEADING_HEIGHT - 6, BAND)]
    shapes.append(text(MARGIN, y + 22, table.title, INK, 14, BOLD))
    for i, setting in enumerate(table.settings):
        x = PANELS[0][0] + 170 * i
        shapes += [box(x, y + 11, 10, 10, LOSSES[i]), box(x + 10, y + 11, 10, 10, WINS[i])]
        shapes.append(text(x + 26, y + 20, f"chime {setting.name}", INK, 12))
    return shapes


def draw_scales(bottom: float) -> list[str]:
    shapes = []
    for left, title, _ in PANELS:
        shapes.append(text(left + AXIS, TOP - 22, title, INK, 13, f"{BOLD} {CENTRED}"))
        for doublings, name in TICKS.items():
            x = left + AXIS + DOUBLING * doublings
            shapes.append(text(x, TOP - 5, name, FAINT, 11, CENTRED))
            shapes.append(box(x - 0.5, TOP, 1, bottom - TOP, RULE if doublings else FAINT))
    return shapes


def draw(results: Results) -> str:
    title = "chime against the best peer in each workload"
    how = "The peer's figure over chime's. Right of 1×, chime is better; left of it, worse."
    shapes = [text(MARGIN, 36, title, INK, 19, BOLD), text(MARGIN, 58, how, FAINT)]
    y = TOP
    for table in results.tables():
        shapes += draw_heading(table, y)
        y += HEADING_HEIGHT
        for row in results.rows(table):
            shapes += draw_row(results, table, row, y)
            y += ROW_HEIGHT
    shapes = draw_scales(y) + shapes
    y += 8
    for note in (*NOTES, f"{setup(results)} {warning(results)}".strip()):
        y += LINE_HEIGHT
        shapes.append(text(MARGIN, y, note, FAINT, 12))
    height = y + 20
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="{FONTS}" role="img">',
            f"<title>{title}</title>",
            f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
