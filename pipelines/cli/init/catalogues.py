"""Which columns describe the items and the users, from coarse to fine."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init import checks
from streamrec.pipelines.cli.init.availability import propose_available, propose_expiry
from streamrec.pipelines.cli.init.choices import Choice
from streamrec.pipelines.cli.init.samples import Sample, count_distinct
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions
from streamrec.rows.columns import folded
from streamrec.rows.values import lengths, list_values

_MOST_ATTRIBUTES = 6
_LONGEST_VALUE = 100  # bytes, on average, in an attribute
_LEAST_FOUND = 0.1  # the share of the log's ids that a table's key must hold
_NAME_BONUS = 0.6  # the best name counts as this share, since two samples need not hold the same ids


def propose_key(table: Sample, log: Sample, column: str, role: str) -> Choice:
    """The table's column that holds the ids of the log's `column`, even if it lost their leading zeros."""

    def without_zeros(ids: pa.Array) -> pa.Array:
        return pc.utf8_ltrim(ids, "0")

    logged = without_zeros(log.ids(column))
    named = [name for name in table.columns if folded(name) == folded(column)]
    named += table.named("key" if role == "item" else role, hinted=True)
    found = {
        name: pc.sum(pc.is_in(logged, without_zeros(table.ids(name)))).as_py() / len(logged)
        for name in table.unused()
        if name in named or table.distinct(name) > table.rows / 2
    }
    bonuses = {name: _NAME_BONUS / (1 + named.index(name)) for name in named}
    scores = {name: share + bonuses.get(name, 0) for name, share in found.items()}
    keys = sorted((name for name in scores if scores[name] >= _LEAST_FOUND), key=lambda name: -scores[name])
    if not keys:
        raise InputError(
            f"No column of {table.name} holds the log's {role}s, such as {', '.join(log.examples(column))}; "
            f"it has {table.listed}. Give a table with a row for each {role}."
        )
    (choice,) = table.choose("id", [key for key in keys if key == keys[0] or found[key] > _LEAST_FOUND])
    if not found[keys[0]]:
        choice.doubt = f"none of the log's first {role}s is among this table's first rows"
    return choice


def propose_items(catalogue: Sample) -> list[Choice]:
    """The `[items]` settings for a catalogue, besides its ids and its parents."""
    choices = catalogue.choose("name", catalogue.named("name"))
    choices += propose_available(catalogue) + propose_expiry(catalogue) + _text(catalogue, catalogue.unused())
    return choices + _attributes(catalogue, catalogue.unused(), catalogue.rows)


def propose_users(table: Sample) -> list[Choice]:
    """The `[users]` settings for a table of users, besides its column of ids."""
    return _attributes(table, [name for name in table.unused() if not mentions(name, "personal")], table.rows)


def propose_items_in_log(log: Sample, item: str, user: str) -> list[Choice]:
    """The `[items]` settings for the log's columns that have one value for each item."""

    def is_fixed(name: str) -> bool:
        sounds_so = bool(mentions(name, "kind", "measure", "product")) or is_named(name, "name", "parent")
        if log.filled(name) <= log.filled(item) * (0.1 if sounds_so else 0.5):
            return False
        if count_distinct(log.codes(name)[log.has(item)]) < 2:
            return False
        verdict = checks.describes_items(log, name, item, user)
        if verdict is None:  # too few items recur to tell, so the name decides
            return sounds_so and not mentions(name, "user", "device")
        return verdict or (sounds_so and log.determines(item, name))

    fixed = list(filter(is_fixed, log.unused()))
    choices = log.choose("name", [name for name in log.named("name") if name in fixed])
    choices += propose_parent(log, fixed, item) + _text(log, [name for name in fixed if name not in log.used])
    return choices + _attributes(log, [name for name in fixed if name not in log.used], log.distinct(item))


def propose_parent(sample: Sample, columns: list[str], item: str) -> list[Choice]:
    """The column that a few variants at a time share. An id such as 0, which all others have, is none."""

    def groups_variants(name: str) -> bool:
        pairs = pa.table({"item": sample.texts[item], "parent": sample.texts[name]}).drop_null()
        sizes = Counter(pairs.group_by(["item", "parent"]).aggregate([])["parent"].to_pylist())
        without_parent, largest = sizes.pop("0", 0), max(sizes.values(), default=0)
        return max(without_parent, 2) <= largest <= sample.distinct(item) / 2

    return sample.choose("parent", [n for n in sample.named("parent") if n in columns and groups_variants(n)])


def _text(sample: Sample, columns: list[str]) -> list[Choice]:
    """The descriptions. That of a category is its name, and so an attribute."""
    texts = [
        name
        for name in columns
        if mentions(name, "text")
        and sample.share(name, r"\pL\S*\s") > 0.5
        and not mentions(name, "kind", "noise")
    ]
    sample.used.update(texts)
    return [Choice("text", texts, texts)] if texts else []


def _attributes(sample: Sample, columns: list[str], items: int) -> list[Choice]:
    def hinted(name: str) -> bool:
        return bool(mentions(name, "kind"))

    def listed(name: str) -> bool:
        return any(len(list_values(text)) > 1 for text in sample.examples(name, 50))

    def is_plain(name: str) -> bool:
        is_vector = sample.share(name, r"^\[?\s*\"?-?\d\.\d+(e-?\d+)?\"?[,| ]+\"?-?\d\.\d") > 0.5
        short = lengths(sample.texts[name]).mean() < _LONGEST_VALUE
        return short and not is_vector and not mentions(name, "noise", "measure")

    amounts = [name for name in columns if mentions(name, "measure") and sample.is_numeric(name)]
    # Of several prices and weights, take the price that most items have.
    amounts.sort(key=lambda name: (bool(mentions(name, "money")), sample.filled(name), sample.distinct(name)))
    amounts = amounts[-1:]
    levels: list[str] = []
    # Of a code and its name, which tell the same items apart, the name comes first and stays.
    for name in sorted(columns, key=lambda name: (not hinted(name), sample.is_numeric(name))):
        count = sample.distinct(name)
        useful = 1 < count <= (items if hinted(name) or listed(name) else items / 2)
        twins = (other for other in levels if sample.distinct(other) == sample.distinct(name, other) == count)
        if useful and is_plain(name) and not (sample.is_numeric(name) and any(twins)):
            levels.append(name)
    coarse_first = sorted(levels[:_MOST_ATTRIBUTES], key=lambda name: (listed(name), sample.distinct(name)))
    chosen = coarse_first + amounts
    if not chosen:
        return []
    choices = [Choice("attributes", chosen, chosen, levels[_MOST_ATTRIBUTES:][:4], "from coarse to fine")]
    if amounts:
        choices.append(Choice("numbers", amounts, remark="amounts, which fall into bands"))
    return choices
