"""The reports' pictures. Colours and fonts come from the style sheet, by class.

Horizontal places are percentages and vertical ones pixels, so a chart narrows and its text keeps its size.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import ceil, floor, log10
from typing import Any

import numpy as np
from markupsafe import Markup

from streamrec.pipelines.reports.words import decimal, interval, spell

Styles = Mapping[str, str]  # the class of each name that is not to look like streamrec
Place = float | str

_LETTERS = 36  # that fit along an axis on a phone; twice as many on a desk
_LEAST_TOP = 4  # of an axis of counts, so that its ticks are whole numbers


def bars(values: Mapping[str, float | None], form: str, styles: Styles) -> Markup:
    """A bar for each name, with its value in the format `form`."""
    top = max(value or 0 for value in values.values())
    cells = []
    for name, value in values.items():
        bar = _tag("i", style=f"width: {max(value or 0, 0) / (top or 1):.1%}")
        cells += [_tag("bdi", [name]), _tag("span", [bar], class_=styles.get(name, "streamrec"))]
        cells.append(_tag("b", [spell(value, form)]))
    return _tag("div", cells, class_="bars")


def lines(
    title: str,
    series: Mapping[str, Sequence[float]],
    labels: Sequence[str],
    x_title: str,
    styles: Styles,
    top: float | None = None,
) -> Markup:
    """One line a series over evenly spaced labels, and a legend."""
    frame = _Frame(title, x_title, _ticks(0, top or max(map(max, series.values()))))
    xs = [_percent((place + 0.5) / len(labels)) for place in range(len(labels))]
    letters = sum(len(label) + 1 for label in labels)
    every = ceil(letters / (2 * _LETTERS))
    marks = []
    for place, (x, label) in enumerate(zip(xs[::every], labels[::every])):
        is_spare = letters > _LETTERS and place % 2 == 1  # a phone leaves out every other label
        marks.append(_text(x, frame.bottom + 18, label, "tick middle spare" if is_spare else "tick middle"))
    looks = {name: styles.get(name, "streamrec") for name in series}
    marks += [frame.line(looks[name], xs, values) for name, values in reversed([*series.items()])]
    legend = [_tag("bdi", [name], class_=look) + " " for name, look in looks.items()]
    return frame.around(marks) + _tag("p", legend, class_="legend")


def reliability(title: str, groups: Sequence[Mapping[str, float]]) -> Markup:
    """The share taken against the stated probability, with the diagonal that a perfect model follows."""
    stated, taken = ([group[key] for group in groups] for key in ("probability", "taken"))
    ticks = _ticks(0, max(stated + taken))
    frame = _Frame(title, "stated probability", ticks)
    marks = [
        _text(_percent(tick / ticks[-1]), frame.bottom + 18, f"{tick:g}", "tick middle") for tick in ticks
    ]
    marks.append(_segment(0, frame.bottom, "100%", frame.top, "guide"))
    return frame.around([*marks, frame.line("streamrec", [_percent(x / ticks[-1]) for x in stated], taken)])


def columns(title: str, values: Sequence[float], labels: Sequence[str], form: str) -> Markup:
    """A column for each of some days. `form` is the values' format."""
    top, width = max(values), 1 / len(values)
    frame = _Frame(title, "", _ticks(0, max(top, _LEAST_TOP)), bottom=110)
    marks = []
    for place, (label, value) in enumerate(zip(labels, values)):
        hint = _tag("title", [f"{label}: {value:{form}}"])
        box = {"x": _percent((place + 0.1) * width), "width": _percent(0.8 * width), "y": frame.y(value)}
        marks.append(_tag("rect", [hint], **box, height=frame.bottom - frame.y(value), class_="column"))
    marks.append(_text(0, frame.bottom + 18, labels[0], "tick"))
    if len(labels) > 1:
        marks.append(_text("100%", frame.bottom + 18, labels[-1], "tick end"))
    return frame.around(marks)


def intervals(title: str, gaps: Mapping[str, Mapping[str, float]], form: str, styles: Styles) -> Markup:
    """A dot with whiskers for each difference, beside a line at zero. `form` is the format of the figure.

    The names are text outside the pictures, so that a long one wraps.
    """
    ends = [0, *(gap[end] for gap in gaps.values() for end in ("low", "high"))]
    ticks = _ticks(min(ends), max(ends))
    rows = []

    def x(value: float) -> str:
        return _percent(float(np.interp(value, ticks[[0, -1]], [0.06, 0.94])))

    for name, gap in gaps.items():
        whiskers, look = (
            _segment(x(gap["low"]), 9, x(gap["high"]), 9, "whiskers"),
            styles.get(name, "streamrec"),
        )
        marks = [_segment(x(tick), 0, x(tick), 18, "grid" if tick else "zero") for tick in ticks]
        marks.append(_tag("g", [whiskers, _dot(x(gap["mean"]), 9, gap["mean"])], class_=f"series {look}"))
        rows.append(_tag("p", [_tag("bdi", [name]), _tag("span", [interval(gap, form)], class_="note")]))
        rows.append(_tag("svg", marks, width="100%", height=18, aria_hidden="true"))
    scale = 100 if form.endswith("%") else 1
    axis = [_text(x(tick), 14, _tick_label(scale * tick), "tick middle") for tick in ticks]
    rows.append(_tag("svg", axis, width="100%", height=20, aria_hidden="true"))
    return _tag("div", rows, class_="intervals", role="group", aria_label=title)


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
        question = f"{node['feature']} ≤ {decimal(node['threshold'], 3)}"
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
    return _svg(title, 32 * len(branch_ends) + 20, marks, width=max(branch_ends))


def time_labels(times: Sequence[str]) -> list[str]:
    """Dates alone where they tell the times apart, and else times to the minute without the year."""
    dates = [time[:10] for time in times]
    return dates if len(set(dates)) == len(set(times)) else [time[5:16] for time in times]


class _Frame:
    """The axes and grid of a plot whose vertical axis spans `ticks`. Its labels stand in the padding."""

    top = 10

    def __init__(self, title: str, x_title: str, ticks: np.ndarray, bottom: int = 220) -> None:
        self.title, self.x_title, self.ticks, self.bottom = title, x_title, ticks, bottom

    def line(self, look: str, xs: Iterable[str], values: Sequence[float]) -> Markup:
        points = [(x, self.y(value), value) for x, value in zip(xs, values)]
        path = [_segment(*start[:2], *end[:2], "") for start, end in pairwise(points)]
        return _tag("g", [*path, *(_dot(*point) for point in points)], class_=f"series {look}")

    def around(self, marks: list[Markup]) -> Markup:
        axes = [_text("50%", self.bottom + 38, self.x_title, "tick middle")]
        for tick in self.ticks:
            y = self.y(tick)
            axes += [_segment(0, y, "100%", y, "grid"), _text(-8, y + 4, _tick_label(tick), "tick end")]
        height = self.bottom + (44 if self.x_title else 24)
        return _tag("div", [_svg(self.title, height, axes + marks)], class_="plot")

    def y(self, value: float) -> float:
        return float(np.interp(value, self.ticks[[0, -1]], [self.bottom, self.top]))


def _ticks(low: float, high: float) -> np.ndarray:
    """A few round numbers that enclose the range."""
    high = max(high, low + 1e-3)
    unit = 10.0 ** floor(log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 5)
    return np.arange(floor(low / step), ceil(high / step) + 1) * step


def _tick_label(value: float) -> str:
    """A round number in few letters, and never with an exponent."""
    for size, letter in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(value) >= size:
            return decimal(value / size) + letter
    return decimal(value)


def _percent(share: float) -> str:
    return f"{share:.2%}"


def _svg(title: str, height: int, marks: list[Markup], width: Place = "100%") -> Markup:
    return _tag("svg", marks, width=width, height=height, role="img", aria_label=title)


def _text(x: Place, y: float, words: str, style: str = "") -> Markup:
    return _tag("text", [words], x=x, y=y, class_=style)


def _segment(x1: Place, y1: float, x2: Place, y2: float, style: str) -> Markup:
    return _tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=style)


def _dot(x: Place, y: float, value: float) -> Markup:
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
