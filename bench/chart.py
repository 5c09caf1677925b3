"""Draw Ingot's speed relative to PyTorch's faster mode, as an SVG bar chart."""

import math
from pathlib import Path
from xml.etree import ElementTree

from results import Timings, strongest

WIDTH, BARS_LEFT, BARS_RIGHT = 760, 270, 570
FIRST_ROW, ROW_HEIGHT = 66, 28
TIMES = "\N{MULTIPLICATION SIGN}"
INK, FAINT, AHEAD, BEHIND = "#1f2328", "#656d76", "#d9822b", "#afb8c1"


def draw(results: dict[str, Timings], path: Path) -> None:
    """Every PyTorch mode of every workload must have succeeded."""
    rows = [(name, own["ingot"], strongest(own) or {}) for name, own in results.items()]
    end = math.ceil(max(1, *(twin["speed_ratio_range"][1] for _, _, twin in rows)))
    bottom = FIRST_ROW + ROW_HEIGHT * len(rows)
    svg = ElementTree.Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {bottom + 30}",
        width=str(WIDTH),
        style="font: 13px sans-serif",
    )

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    def x_of(ratio: float) -> int:
        return round(BARS_LEFT + (BARS_RIGHT - BARS_LEFT) * ratio / end)

    add("rect", width="100%", height="100%", fill="white")  # for pages with a dark theme
    title = "Ingot's training speed over that of PyTorch's faster mode, eager or compiled"
    add("text", title, x=12, y=24, fill=INK, font_weight="bold")
    _, ours, twin = rows[0]
    add("text", f"{ours['device']}; {twin['version']}", x=12, y=44, fill=FAINT)
    for index, (name, ours, twin) in enumerate(rows):
        middle = FIRST_ROW + ROW_HEIGHT * index + ROW_HEIGHT // 2
        ratio, (lowest, highest) = twin["speed_ratio"], twin["speed_ratio_range"]
        label = f"{name}, {TIMES.join(map(str, ours['shape']))}"
        add("text", label, x=BARS_LEFT - 10, y=middle + 4, fill=INK, text_anchor="end")
        colour, length = AHEAD if ratio >= 1 else BEHIND, x_of(ratio) - BARS_LEFT
        add("rect", x=BARS_LEFT, y=middle - 9, width=length, height=18, fill=colour)
        add("line", x1=x_of(lowest), x2=x_of(highest), y1=middle, y2=middle, stroke=INK)
        caption = f"{ratio:.2f}{TIMES} ({twin['step_ms']:.4g} / {ours['step_ms']:.4g} ms)"
        add("text", caption, x=BARS_RIGHT + 10, y=middle + 4, fill=INK)
    par = x_of(1)
    add("line", x1=par, x2=par, y1=FIRST_ROW - 4, y2=bottom + 2, stroke=FAINT, stroke_dasharray=3)
    add("text", "PyTorch", x=par, y=bottom + 18, fill=FAINT, text_anchor="middle")
    ElementTree.indent(svg)
    ElementTree.ElementTree(svg).write(path, encoding="utf-8")
