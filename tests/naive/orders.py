"""What each person has bought, worked out from the whole story of a shop in the plainest way."""

from collections import defaultdict

MOST_ACCOUNTS = 4


def standing_rows(rows, by_updated):
    """The latest version of each line. Rows are dicts in the order of reading, each with its `line`."""
    latest = {}
    for row in rows:
        if row["line"] is not None:
            known = latest.get(row["line"])
            if known is None or not by_updated or row["updated"] >= known["updated"]:
                latest[row["line"]] = row
    return list(latest.values())


def person_of(row, rows):
    """An account, ("visitor", id), or None for a guest."""
    claims = [other["user"] for other in rows if other["line"] == row["line"] and other["user"]]
    if claims:
        return claims[-1]
    if row["device"] is None:
        return None
    logins = sorted((r["time"], r["user"]) for r in rows if r["user"] and r["device"] == row["device"])
    if not logins:
        return "visitor", row["device"]
    if len({account for _, account in logins}) > MOST_ACCOUNTS:
        return None
    return ([logins[0]] + [login for login in logins if login[0] <= row["time"]])[-1][1]


def purchases(rows, by_updated=False):
    """For each person, the time of their latest standing purchase of each item."""
    lines, returns = defaultdict(list), defaultdict(list)
    standing = standing_rows(rows, by_updated)
    buyers = {row["order"]: person_of(row, rows) for row in standing if row["type"] == "purchase"}
    for row in standing:
        if row["type"] == "purchase":
            lines[person_of(row, rows)].append(
                row | {"left": row["quantity"] if row["status"] == "paid" else 0}
            )
        elif row["type"] == "refund":
            returns[row["user"] or buyers.get(row["order"])].append(row)
    bought = {}
    for person, own in lines.items():
        _set_against(own, returns[person])
        bought[person] = {line["item"]: line["time"] for line in sorted(own, key=_time) if line["left"] > 0}
    return bought


def _set_against(lines, returns):
    latest_first, later = sorted(lines, key=_time, reverse=True), []
    for back in sorted(returns, key=_time):
        named = [line for line in latest_first if line["order"] == back["order"]]
        named = [line for line in named if back["item"] in (None, line["item"])]
        if named:
            _take(named, back["quantity"])
        elif back["item"] and (back["order"] is None or back["quantity"]):
            later.append(back)
    for back in later:
        earlier = [line for line in latest_first if line["item"] == back["item"] and line["left"] > 0]
        earlier = [line for line in earlier if line["time"] <= back["time"]]
        _take(earlier if back["quantity"] else earlier[:1], back["quantity"])


def _take(lines, quantity):
    quantity = quantity or float("inf")
    for line in lines:
        taken = min(line["left"], quantity)
        line["left"], quantity = line["left"] - taken, quantity - taken


def _time(row):
    return row["time"]
