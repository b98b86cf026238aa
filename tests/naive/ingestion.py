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


def commit_rows(rows, seen, basket="basket"):
    """One commit's events as (row, starts a basket), its outcomes, and its number of duplicates.

    Rows have user, item, time, order, basket, id, bad and quantity. `seen` carries over between commits.
    """

    def basket_of(position):
        row = rows[position]
        if basket is False:
            return position
        return row["user"], (basket and row["basket"]) or row["time"]

    baskets, outcomes, duplicates = {}, [], 0
    for position in sorted(range(len(rows)), key=lambda at: (rows[at]["time"], rows[at]["order"], at)):
        row = rows[position]
        bought = row["quantity"] > 0
        returned = row["quantity"] < 0
        if not (bought or returned or row["bad"]):
            continue
        own = {("id", row["id"])} if row["id"] else set()
        flag = {(returned, row["id"])} if row["id"] and (returned or row["bad"]) else set()
        purchase = {(basket_of(position), row["item"])} if basket is not False else set()
        if seen & (flag if returned or row["bad"] else own):
            duplicates += 1
        elif returned or (row["bad"] and (seen & (own | purchase) or not bought)):
            outcomes.append(row)
        else:
            baskets.setdefault(basket_of(position), []).append(row)
        seen |= flag | (own | purchase if bought else set())
    events = [(row, not place) for members in baskets.values() for place, row in enumerate(members)]
    return events, outcomes, duplicates
