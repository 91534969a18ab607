"""Draws chime against the best peer of each row, as SVG."""

from html import escape

from results import Results
from rows import PEERS, Row
from tables import hardware, number, times

WIDTH, MARGIN, TOP, ROW_HEIGHT = 860, 24, 76, 44
BARS_LEFT, BAR_LENGTH, BAR_HEIGHT = 360, 240, 15
INK, FAINT, OURS, THEIRS, LOSS = "#1f2328", "#59636e", "#0969da", "#afb8c1", "#bc4c00"


def text(x: float, y: float, words: str, colour: str = INK, size: int = 13, more: str = "") -> str:
    style = f'fill="{colour}" font-size="{size}" {more}'.strip()
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(y: float, share: float, colour: str, label: str) -> list[str]:
    length = max(1, BAR_LENGTH * share)
    box = f'x="{BARS_LEFT}" y="{y:.0f}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"'
    return [f'<rect {box} fill="{colour}"/>', text(BARS_LEFT + length + 6, y + 12, label, FAINT, 12)]


def draw_row(results: Results, row: Row, y: float) -> list[str]:
    """Nothing, for a row that is not charted or lacks a figure."""
    ours, rival = results.figure(row, row.driver), results.rival(row)
    if not (row.caption and ours and rival):
        return []
    theirs, peer = rival
    longest, unit = max(ours, theirs), row.unit.replace("us", "µs")
    ratio = times(theirs / ours).replace("x", "×")
    colour = OURS if ours <= theirs else LOSS
    return [
        text(MARGIN, y + 21, row.caption),
        *bar(y, ours / longest, OURS, f"chime {number(ours)} {unit}"),
        *bar(y + BAR_HEIGHT + 2, theirs / longest, THEIRS, f"{PEERS[peer]} {number(theirs)}"),
        text(WIDTH - MARGIN, y + 22, ratio, colour, 16, 'font-weight="bold" text-anchor="end"'),
    ]


def draw(results: Results) -> str:
    title = "chime against the best peer in each workload"
    subtitle = "Shorter is better; each pair of bars has its own scale. " + hardware(results) + "."
    shapes = [text(MARGIN, 34, title, INK, 18, 'font-weight="bold"'), text(MARGIN, 56, subtitle, FAINT)]
    y = TOP
    for row in results.rows():
        if drawn := draw_row(results, row, y):
            shapes += drawn
            y += ROW_HEIGHT
    for note in (
        "Peers: " + ", ".join(PEERS[peer] for peer in results.peers()) + ".",
        "libev (one thread) counts only for expiry; Netty (1 ms ticks) not for expiry or memory.",
    ):
        shapes.append(text(MARGIN, y + 12, note, FAINT, 12))
        y += 18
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
