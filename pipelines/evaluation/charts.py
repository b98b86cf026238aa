"""The report's pictures, as inline SVG. Colours and fonts come from the style sheet, by class."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, log10
from typing import Any

import numpy as np
from markupsafe import Markup

_WIDTH = 520


def lines(
    title: str,
    series: Mapping[str, Sequence[float]],
    labels: Sequence[str],
    x_title: str,
    top: float | None = None,
) -> Markup:
    """One line a series over evenly spaced labels. A series' name is its class."""
    frame = _Frame(title, x_title, _ticks(0, top or max(map(max, series.values()))))
    xs = frame.left + (np.arange(len(labels)) + 0.5) * (frame.right - frame.left) / len(labels)
    every = ceil(sum(len(label) + 2 for label in labels) / 78)
    marks = [_text(x, frame.bottom + 18, label, "tick middle") for x, label in [*zip(xs, labels)][::every]]
    marks += [frame.line(name, xs, values) for name, values in reversed([*series.items()])]
    return frame.around(marks)


def reliability(title: str, groups: Sequence[Mapping[str, float]]) -> Markup:
    """The share taken against the stated probability, with the diagonal that a perfect model follows."""
    stated, taken = ([group[key] for group in groups] for key in ("probability", "taken"))
    ticks = _ticks(0, max(stated + taken))
    frame = _Frame(title, "stated probability", ticks)
    xs = frame.left + np.array(stated) / ticks[-1] * (frame.right - frame.left)
    places = np.linspace(frame.left, frame.right, len(ticks))
    marks = [_text(x, frame.bottom + 18, f"{tick:g}", "tick middle") for x, tick in zip(places, ticks)]
    marks.append(_segment(frame.left, frame.bottom, frame.right, frame.top, "guide"))
    return frame.around([*marks, frame.line("streamrec", xs, taken)])


def intervals(title: str, gaps: Mapping[str, Mapping[str, float]]) -> Markup:
    """A dot with whiskers for each difference, beside a line at zero."""
    ends = [0, *(gap[end] for gap in gaps.values() for end in ("low", "high"))]
    ticks, bottom = _ticks(min(ends), max(ends)), 30 * len(gaps) + 4

    def x(value: float) -> float:
        return float(np.interp(value, ticks[[0, -1]], [150, _WIDTH - 90]))

    marks = [_segment(x(tick), 0, x(tick), bottom, "grid" if tick else "guide") for tick in ticks]
    marks += [_text(x(tick), bottom + 16, f"{tick:g}", "tick middle") for tick in ticks]
    for row, (name, gap) in enumerate(gaps.items()):
        y = 30 * row + 17
        whiskers = _segment(x(gap["low"]), y, x(gap["high"]), y, "whiskers")
        marks += [
            _text(0, y + 4, name),
            _tag("g", [whiskers, _dot(x(gap["mean"]), y, gap["mean"])], class_=f"series {name}"),
            _text(_WIDTH, y + 4, f"{gap['mean']:+.4f}", "end"),
        ]
    return _svg(title, _WIDTH, bottom + 22, marks)


def trunk(title: str, root: Mapping[str, Any]) -> Markup:
    """A forest's trunk from left to right. Each split is as solid as it is stable."""
    marks: list[Markup] = []
    branch_ends: list[int] = []

    def draw(node: Mapping[str, Any], x: int) -> float:
        if "branch" in node:
            y: float = 32 * len(branch_ends) + 26
            branch_ends.append(x + 170)
            marks.append(_text(x + 6, y + 4, f"branch {node['branch']} · {node['rows']:,} rows", "tick"))
            return y
        question = f"{node['feature']} ≤ {node['threshold']:.3g}"
        end = x + max(7 * len(question) + 14, 110)
        ys = [draw(node[side], end + 46) for side in ("left", "right")]
        y = sum(ys) / 2
        for answer, child in zip(("yes", "no"), ys):
            marks.append(_tag("path", d=f"M{end} {y}h10V{child}h36", class_="edge"))
            marks.append(_text(end + 28, child - 4, answer, "tick middle"))
        shade = f"{0.05 + 0.3 * node['stability']:.2f}"
        marks.append(_tag("rect", x=x, y=y - 20, width=end - x, height=40, rx=6, fill_opacity=shade))
        marks.append(_text((x + end) / 2, y - 3, question, "middle"))
        marks.append(_text((x + end) / 2, y + 13, f"{node['stability']:.0%} of draws", "tick middle"))
        return y

    draw(root, 2)
    return _svg(title, max(2 * _WIDTH, *branch_ends), 32 * len(branch_ends) + 20, marks)


def time_labels(times: Sequence[str]) -> list[str]:
    """Dates alone where they tell the times apart, and else times to the minute without the year."""
    dates = [time[:10] for time in times]
    return dates if len(set(dates)) == len(set(times)) else [time[5:16] for time in times]


class _Frame:
    """The axes and grid of a plot whose vertical axis spans `ticks`."""

    left, right, top, bottom = 46, _WIDTH - 14, 10, 220

    def __init__(self, title: str, x_title: str, ticks: np.ndarray) -> None:
        self.title, self.x_title, self.ticks = title, x_title, ticks

    def line(self, name: str, xs: Iterable[float], values: Sequence[float]) -> Markup:
        points = [(x, self._y(value), value) for x, value in zip(xs, values)]
        path = _tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y, _ in points))
        return _tag("g", [path, *(_dot(*point) for point in points)], class_=f"series {name}")

    def around(self, marks: list[Markup]) -> Markup:
        axes = [_text((self.left + self.right) / 2, self.bottom + 38, self.x_title, "tick middle")]
        for tick in self.ticks:
            y = self._y(tick)
            axes.append(_segment(self.left, y, self.right, y, "grid"))
            axes.append(_text(self.left - 8, y + 4, f"{tick:g}", "tick end"))
        return _svg(self.title, _WIDTH, self.bottom + 44, axes + marks)

    def _y(self, value: float) -> float:
        return float(np.interp(value, self.ticks[[0, -1]], [self.bottom, self.top]))


def _ticks(low: float, high: float) -> np.ndarray:
    """A few round numbers that enclose the range."""
    high = max(high, low + 1e-3)
    unit = 10.0 ** floor(log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 5)
    return np.arange(floor(low / step), ceil(high / step) + 1) * step


def _svg(title: str, width: int, height: int, marks: list[Markup]) -> Markup:
    return _tag("svg", marks, viewBox=f"0 0 {width} {height}", role="img", aria_label=title)


def _text(x: float, y: float, words: str, style: str = "") -> Markup:
    return _tag("text", [words], x=x, y=y, class_=style)


def _segment(x1: float, y1: float, x2: float, y2: float, style: str) -> Markup:
    return _tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=style)


def _dot(x: float, y: float, value: float) -> Markup:
    return _tag("circle", [_tag("title", [f"{value:.4f}"])], cx=x, cy=y, r=3.2)


def _tag(name: str, children: Iterable[str] = (), **attributes: object) -> Markup:
    """An element. Markup escapes every value, and every child that is not itself an element."""
    spelled = Markup().join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), round(value, 1) if isinstance(value, float) else value
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, spelled, Markup().join(children))
