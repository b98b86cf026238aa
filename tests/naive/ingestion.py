"""The rules of the log, applied to plain dicts one at a time."""

from collections import Counter


def new_rows(rows, given):
    """A source's rows less its duplicates. `given` counts the rows of earlier sources, and gains these."""
    copies, new = Counter(), []
    for row in rows:
        copies[row] += 1
        if copies[row] > given[row]:
            given[row] += 1
            new.append(row)
    return new


def commit_rows(rows, lines, basket="basket"):
    """One source's events as (row, starts a basket), its new versions of returns, and its duplicates.

    Rows have user, item, time, order, basket, id and quantity. `lines` carries over between commits.
    """

    def order_of(row):
        return row["basket"] if basket else None

    def said(row):
        details = None if row["quantity"] < 0 else row["order"]
        return row["user"], row["item"], row["time"], order_of(row), row["quantity"], details

    in_time = sorted(range(len(rows)), key=lambda at: (rows[at]["time"], rows[at]["order"], at))
    copies, versions = Counter(), {}
    for position in (at for at in in_time if rows[at]["quantity"]):
        row = rows[position]
        is_return = row["quantity"] < 0
        key = is_return, row["id"]
        if not row["id"]:
            time = row["time"] if is_return or not order_of(row) else None
            key = is_return, row["user"], row["item"], order_of(row), time
            copies[key] += 1
        versions.setdefault((key, copies[key]), []).append(position)

    new, returns, duplicates = set(), [], 0
    for line, positions in versions.items():
        last = rows[max(positions)]
        duplicates += len(positions) - (line not in lines)
        if last["quantity"] < 0 and lines.get(line) != said(last):
            returns.append(last)
        elif line not in lines:
            new.add(min(at for at in positions if said(rows[at]) == said(last)))
        lines[line] = said(last)

    baskets = {}
    for position in (at for at in in_time if at in new):
        row = rows[position]
        baskets.setdefault(
            position if basket is False else (row["user"], order_of(row) or row["time"]), []
        ).append(row)
    events = [(row, not place) for members in baskets.values() for place, row in enumerate(members)]
    return events, returns, duplicates
