"""Draw Ingot's speed relative to its fastest peer, as an SVG bar chart."""

import argparse
import json
import math
from pathlib import Path
from xml.etree import ElementTree

from results import ROOT, Timings, strongest

WIDTH, BARS_LEFT, BARS_RIGHT = 880, 290, 530
FIRST_ROW, ROW_HEIGHT = 66, 28
TIMES = "\N{MULTIPLICATION SIGN}"
INK, FAINT, AHEAD, BEHIND = "#1f2328", "#656d76", "#d9822b", "#afb8c1"


def draw(results: dict[str, Timings], path: Path) -> None:
    """Leaves out a row that has no peer, or one of whose peers failed."""
    rows = [(name, own["ingot"], peer) for name, own in results.items() if (peer := strongest(own))]
    end = math.ceil(max(1, *(peer["speed_ratio_range"][1] for _, _, peer in rows)))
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
    add(
        "text",
        "Ingot's speed over that of its fastest peer",
        x=12,
        y=24,
        fill=INK,
        font_weight="bold",
    )
    ours = rows[0][1]
    add("text", f"{ours['processor']}; {ours['device']}", x=12, y=44, fill=FAINT)
    for index, (name, ours, peer) in enumerate(rows):
        middle = FIRST_ROW + ROW_HEIGHT * index + ROW_HEIGHT // 2
        ratio, (lowest, highest) = peer["speed_ratio"], peer["speed_ratio_range"]
        label = f"{name}, {TIMES.join(map(str, ours['shape']))}"
        add("text", label, x=BARS_LEFT - 10, y=middle + 4, fill=INK, text_anchor="end")
        colour, length = AHEAD if ratio >= 1 else BEHIND, x_of(ratio) - BARS_LEFT
        add("rect", x=BARS_LEFT, y=middle - 9, width=length, height=18, fill=colour)
        add("line", x1=x_of(lowest), x2=x_of(highest), y1=middle, y2=middle, stroke=INK)
        seconds = f"{ours['step_ms'] / 1e3:.3g} s; {peer['version']}: {peer['step_ms'] / 1e3:.3g} s"
        caption = f"{ratio:.2f}{TIMES} ({seconds})"
        add("text", caption, x=BARS_RIGHT + 10, y=middle + 4, fill=INK)
    par = x_of(1)
    add("line", x1=par, x2=par, y1=FIRST_ROW - 4, y2=bottom + 2, stroke=FAINT, stroke_dasharray=3)
    add("text", "the peer", x=par, y=bottom + 18, fill=FAINT, text_anchor="middle")
    ElementTree.indent(svg)
    ElementTree.ElementTree(svg).write(path, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    saved = [ROOT / "build/speed.json", ROOT / "build/latency.json"]
    parser.add_argument(
        "results", type=Path, nargs="*", help="default: what bench and latency last saved"
    )
    arguments = parser.parse_args()
    results: dict[str, Timings] = {}
    for file in arguments.results or filter(Path.exists, saved):
        results |= json.loads(file.read_text())
    if not any(map(strongest, results.values())):
        parser.error("there are no results yet: ./run bench makes some")
    draw(results, arguments.chart)


if __name__ == "__main__":
    main()
