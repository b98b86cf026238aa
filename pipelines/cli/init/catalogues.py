"""Which columns describe the items, from coarse to fine."""

import numpy as np
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.samples import Choice, Sample, mentions
from streamrec.rows.columns import folded
from streamrec.rows.values import as_flags, lengths, list_values

_KEY = "itemid productid id sku variantsku stockcode articleid movieid asin item product", "id sku code key"
_NAME = "name productname prodname itemname title lineitemname description bezeichnung"
_AVAILABLE = "available instock isavailable availability active isactive"
_KINDS = (
    "department category subcategory type brand genre genres group section aisle class colour color vendor "
    "manufacturer tags author artist"
)
_AMOUNTS = "price preis prix precio msrp weight"
_NOISE = "url image link description desc date at time timestamp stock inventory unnamed"
_MOST = 6


def propose_items(catalogue: Sample, log: Sample, item: str) -> list[Choice]:
    """The `[items]` settings for a catalogue, given the log's column of items."""
    sold = log.texts[item].drop_null().unique()
    named = [name for name in catalogue.columns if folded(name) == folded(item)] + catalogue.named(*_KEY)
    found = {
        name: pc.sum(pc.is_in(sold, catalogue.texts[name])).as_py() / len(sold)
        for name in catalogue.unused()
        if name in named or catalogue.distinct(name) > catalogue.rows / 2
    }
    scores = {
        name: share + (0.6 / (1 + named.index(name)) if name in named else 0) for name, share in found.items()
    }
    keys = sorted((name for name in scores if scores[name] >= 0.1), key=lambda name: -scores[name])
    if not keys:
        raise InputError(
            f"No column of {catalogue.name} holds the log's items, such as {', '.join(log.examples(item))}; "
            f"it has {catalogue.listed}. Give a catalogue with a row for each item."
        )
    choices = catalogue.choose("id", [key for key in keys if key == keys[0] or found[key] > 0.1])
    if not found[keys[0]]:
        choices[0].remark = "check it: none of the log's first items is among the catalogue's first rows"
    flags = [name for name in catalogue.named(_AVAILABLE) if _are_flags(catalogue, name)]
    choices += catalogue.choose("available", flags) + catalogue.choose("name", catalogue.named(_NAME))
    return choices + _attributes(catalogue, catalogue.unused(), catalogue.rows)


def propose_items_in_log(log: Sample, item: str) -> list[Choice]:
    """The `[items]` settings for the log's columns that have one value for each item."""
    items, filled = log.distinct(item), log.filled(item)
    fixed = [name for name in log.unused() if log.filled(name) > filled / 2 and log.determines(item, name)]
    if filled * log.rows < 2 * items:  # too few repeats to tell, so go by the names too
        fixed = [name for name in fixed if mentions(name, _KINDS) and mentions(name, "item product")]
    choices = log.choose("name", [name for name in log.named(_NAME) if name in fixed])
    return choices + _attributes(log, [name for name in fixed if name not in log.used], items)


def _attributes(sample: Sample, columns: list[str], items: int) -> list[Choice]:
    def hinted(name: str) -> bool:
        return bool(mentions(name, _KINDS))

    def listed(name: str) -> bool:
        return any(len(list_values(text)) > 1 for text in sample.examples(name, 50))

    amounts = [name for name in columns if mentions(name, _AMOUNTS) and sample.is_numeric(name)]
    amounts = sorted(amounts, key=sample.distinct)[-1:]
    levels: list[str] = []
    # Of a code and its name, which tell the same items apart, the name comes first and stays.
    for name in sorted(columns, key=lambda name: (not hinted(name), sample.is_numeric(name))):
        count = sample.distinct(name)
        useful = 1 < count <= (items if hinted(name) or listed(name) else items / 2)
        plain = not mentions(name, f"{_NOISE} {_AMOUNTS}") and lengths(sample.texts[name]).mean() < 100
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
