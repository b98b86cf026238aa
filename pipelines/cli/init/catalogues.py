"""Which columns describe the items and the users, from coarse to fine."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.samples import Choice, Sample
from streamrec.pipelines.cli.init.vocabulary import mentions
from streamrec.rows.columns import folded
from streamrec.rows.values import as_flags, lengths, list_values

_MOST = 6


def propose_items(catalogue: Sample, log: Sample, item: str) -> list[Choice]:
    """The `[items]` settings for a catalogue, given the log's column of items."""
    choices = _key(catalogue, log, item, "item")
    key = choices[0].columns[0]
    flags = [name for name in catalogue.named("available") if _are_flags(catalogue, name)]
    choices += catalogue.choose("available", flags) + catalogue.choose("name", catalogue.named("name"))
    choices += _parent(catalogue, catalogue.unused(), key) + _text(catalogue, catalogue.unused())
    return choices + _attributes(catalogue, catalogue.unused(), catalogue.rows)


def propose_users(table: Sample, log: Sample, user: str) -> list[Choice]:
    """The `[users]` settings for a table of users, given the log's column of them."""
    choices = _key(table, log, user, "user")
    return choices + _attributes(
        table, [n for n in table.unused() if not mentions(n, "personal")], table.rows
    )


def _key(catalogue: Sample, log: Sample, item: str, role: str) -> list[Choice]:
    """The column of ids. One that has lost its leading zeros is still that."""

    def bare(texts: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(texts, r"^0+|\.0$", "")

    sold = bare(log.texts[item].drop_null().unique())
    named = [name for name in catalogue.columns if folded(name) == folded(item)]
    named += catalogue.named("key" if role == "item" else role, hinted=True)
    found = {
        name: pc.sum(pc.is_in(sold, bare(catalogue.texts[name]))).as_py() / len(sold)
        for name in catalogue.unused()
        if name in named or catalogue.distinct(name) > catalogue.rows / 2
    }
    scores = {
        name: share + (0.6 / (1 + named.index(name)) if name in named else 0) for name, share in found.items()
    }
    keys = sorted((name for name in scores if scores[name] >= 0.1), key=lambda name: -scores[name])
    if not keys:
        raise InputError(
            f"No column of {catalogue.name} holds the log's {role}s, such as "
            f"{', '.join(log.examples(item))}; it has {catalogue.listed}. "
            f"Give a table with a row for each {role}."
        )
    choices = catalogue.choose("id", [key for key in keys if key == keys[0] or found[key] > 0.1])
    if not found[keys[0]]:
        choices[0].remark = f"check it: none of the log's first {role}s is among this table's first rows"
    return choices


def propose_items_in_log(log: Sample, item: str) -> list[Choice]:
    """The `[items]` settings for the log's columns that have one value for each item."""
    items, filled = log.distinct(item), log.filled(item)
    fixed = [name for name in log.unused() if log.filled(name) > filled / 2 and log.determines(item, name)]
    if filled * log.rows < 2 * items:  # too few repeats to tell, so go by the names too
        fixed = [name for name in fixed if mentions(name, "kind") and mentions(name, "product")]
    choices = log.choose("name", [name for name in log.named("name") if name in fixed])
    choices += _parent(log, fixed, item) + _text(log, [name for name in fixed if name not in log.used])
    return choices + _attributes(log, [name for name in fixed if name not in log.used], items)


def _parent(sample: Sample, columns: list[str], item: str) -> list[Choice]:
    """The column that a few variants at a time share. An id such as 0, which all others have, is none."""

    def groups_variants(name: str) -> bool:
        pairs = pa.table({"item": sample.texts[item], "parent": sample.texts[name]}).drop_null()
        sizes = Counter(pairs.group_by(["item", "parent"]).aggregate([])["parent"].to_pylist())
        none, largest = sizes.pop("0", 0), max(sizes.values(), default=0)
        return max(none, 2) <= largest <= sample.distinct(item) / 2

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

    amounts = [name for name in columns if mentions(name, "measure") and sample.is_numeric(name)]
    amounts = sorted(amounts, key=sample.distinct)[-1:]
    levels: list[str] = []
    # Of a code and its name, which tell the same items apart, the name comes first and stays.
    for name in sorted(columns, key=lambda name: (not hinted(name), sample.is_numeric(name))):
        count = sample.distinct(name)
        useful = 1 < count <= (items if hinted(name) or listed(name) else items / 2)
        plain = not mentions(name, "noise", "measure") and lengths(sample.texts[name]).mean() < 100
        twins = (other for other in levels if sample.distinct(other) == sample.distinct(name, other) == count)
        if useful and plain and not (sample.is_numeric(name) and any(twins)):
            levels.append(name)
    chosen = sorted(levels[:_MOST], key=lambda name: (listed(name), sample.distinct(name))) + amounts
    if not chosen:
        return []
    choices = [Choice("attributes", chosen, chosen, levels[_MOST : _MOST + 4], "from coarse to fine")]
    return choices + [Choice("numbers", amounts, remark="amounts, which fall into bands")] * len(amounts)


def _are_flags(sample: Sample, name: str) -> bool:
    return not np.isnan(as_flags(sample.columns[name]).drop_null().to_numpy()).any()
