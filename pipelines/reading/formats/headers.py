"""Telling a table's header from the titles above it, and its rows from the totals below."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from streamrec.rows.columns import folded

SEARCHED_ROWS = 100

_TOTAL = r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt(summe)?|somme|suma|razem|итого|合計|合计)"


def matches(cells: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted columns a row names."""
    return len(set(map(folded, wanted)).intersection(folded(cell[:500]) for cell in cells))


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first row that names most of the wanted columns, or else that looks like a header."""
    if matches(rows[0], wanted) == len(wanted) > 0:
        return 0
    found = [matches(cells, wanted) for cells in rows]
    if max(found):
        return found.index(max(found))
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = usual_width([[cell for cell in cells if cell] for cells in rows])
    full = []
    for place, cells in enumerate(rows):
        has_unnamed_index = len(cells) > 2 and not cells[0] and all(cells[1:])  # as pandas writes it
        if (len(cells) if has_unnamed_index else filled[place]) >= usual:
            full.append(place)
    # A row of group names repeats them, or leaves gaps.
    distinct = [place for place in full[:3] if len(set(rows[place]) - {""}) == filled[place]]
    return (distinct or full)[0]


def lacks_header(rows: Sequence[Sequence[str]], given: Sequence[str]) -> bool:
    """Whether names are given for the columns, and none of the first rows holds them all."""
    names = [name for name in given if name]
    return bool(names) and all(matches(cells, names) < len(names) for cells in rows)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The number of cells in the rows that together hold most cells."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (width * widths[width] ** 2, width))


def is_footer(cells: Sequence[str], width: int, keys: Collection[int]) -> bool:
    """Whether a last row is blank, a total or a code fence. `keys` are the essential columns' places."""
    filled = [cell for cell in cells if cell]
    if not filled or filled == ["```"]:
        return True
    label = folded(filled[0][:500])
    held = sum(place < len(cells) and bool(cells[place]) for place in keys)
    if len(keys) > max(held, 1) and re.match(rf"{_TOTAL}\b", label):  # it could be no event anyway
        return True
    if len(keys) > 1 and not cells[0] and not held:
        return all(map(_is_amount, filled))
    sparse = len(filled) < width or (len(keys) == 1 and width > 1)
    return sparse and bool(re.fullmatch(rf"{_TOTAL} ?([:(].*)?", label)) and all(map(_is_amount, filled[1:]))


def _is_amount(cell: str) -> bool:
    return bool(re.fullmatch(r"[^\w:]{0,3}(\d[\d.,'\s]{0,30}[^\d:/-]{0,8})?", cell))
