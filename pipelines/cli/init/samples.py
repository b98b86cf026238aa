"""The first rows of a user's files, and what their columns' names and values suggest."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.reading.files import sample_file
from streamrec.pipelines.reading.paths import find_places, in_natural_order, public_name
from streamrec.rows.values import NO_VALUE, NULLS, as_numbers, as_texts, without

_FILES = 8
_ROWS = 60_000
_KEYLIKE = "id no nr number num code key uuid guid"
# Words which show that a column only says something about what its other words name.
_DESCRIPTIVE = (
    "price category count date time timestamp agent age country status type total quantity qty group brand "
    "value amount photography rating device segment cost revenue tax discount note notes comment"
)


@dataclass
class Choice:
    """A proposed setting."""

    key: str
    value: object
    columns: Sequence[str] = ()  # whose values show whether it is right
    others: Sequence[str] = ()  # columns that might serve as well
    remark: str = ""


@dataclass(eq=False)
class Sample:
    """Columns as they came, and as text. `used` names those that a setting has taken."""

    name: str
    columns: dict[str, pa.Array]
    holder: str = ""  # the list of items that was unnested
    used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.rows = len(next(iter(self.columns.values())))
        self.texts = {name: without(as_texts(column), NO_VALUE) for name, column in self.columns.items()}
        self.listed = ", ".join(name[:60] for name in list(self.columns)[:60])
        self.codes = cache(self._codes)

    def filled(self, name: str) -> float:
        """The share of a column's cells that hold something."""
        return 1 - self.texts[name].null_count / self.rows

    def distinct(self, *names: str) -> int:
        """How many different values, or combinations of them, the rows hold that have all these columns."""
        codes = np.stack([self.codes(name) for name in names])
        keys = np.ravel_multi_index(tuple(codes[:, (codes >= 0).all(axis=0)]), (self.rows,) * len(names))
        return len(np.unique(keys))

    def determines(self, name: str, other: str) -> bool:
        """Whether rows that agree in one column nearly always agree in another."""
        return self.distinct(name, other) <= 1.1 * self.distinct(name)

    def is_numeric(self, name: str) -> bool:
        """Whether most of what a column holds is numbers."""
        numbers = self.numbers(name)
        return bool(2 * np.isfinite(numbers).sum() > len(numbers))

    def numbers(self, name: str) -> np.ndarray:
        """The first values of a column, with NaN for those that are no number."""
        return as_numbers(without(self.texts[name], NULLS).drop_null()[:500]).to_numpy()

    def share(self, name: str, pattern: str) -> float:
        """The share of a column's values in which a regular expression is found."""
        return pc.mean(pc.match_substring_regex(self.texts[name], pattern)).as_py() or 0

    def examples(self, name: str, count: int = 3) -> list[str]:
        return self.texts[name].drop_null().unique()[:count].to_pylist()

    def named(self, names: str, hints: str = "") -> list[str]:
        """The unused columns that go by one of the `names`, best first, then those with a hint as a word."""
        known, scores = names.split(), {}
        for column in self.unused():
            spellings = ("".join(words(column)), "".join(words(column.rpartition(".")[2])))
            if ranks := [known.index(spelling) for spelling in spellings if spelling in known]:
                scores[column] = 3 - ranks[0] / len(known)
            elif (hinted := mentions(column, hints)) and mentions(column, _DESCRIPTIVE) <= hinted:
                scores[column] = 1.5 if mentions(column, _KEYLIKE) else 1
        return sorted(scores, key=lambda column: -scores[column] * min(1, self.filled(column) / 0.8))

    def unused(self) -> list[str]:
        """The columns that hold something and that no setting has taken."""
        return [name for name in self.columns if name not in self.used and self.filled(name)]

    def choose(self, key: str, candidates: Sequence[str]) -> list[Choice]:
        """Take the first candidate, if there is one."""
        self.used.update(candidates[:1])
        return [Choice(key, name, [name], candidates[1:4]) for name in candidates[:1]]

    def _codes(self, name: str) -> np.ndarray:
        return self.texts[name].dictionary_encode().indices.fill_null(-1).to_numpy()


def words(name: str) -> list[str]:
    """The words in a name, such as "customer" and "id" in CustomerID."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def mentions(name: str, terms: str) -> set[str]:
    """Those of the `terms`, separated by spaces, that are words of a name."""
    return set(words(name)).intersection(terms.split())


def take_sample(path: str, encoding: str, holder: str = "") -> Sample:
    """Rows from up to a few files at `path`, which are spread over its first to its last."""
    places = in_natural_order(find_places(path))
    if not places:
        raise InputError(f"There is no file to read at {public_name(path)}.")
    chosen = np.unique(np.linspace(0, len(places) - 1, _FILES).astype(int))
    rows = _ROWS // len(chosen)
    tables = [table for k in chosen if (table := sample_file(places[k], encoding, rows, holder))]
    if not tables:
        raise InputError(f"There are no rows in {public_name(path)}.")
    names = [name for name in tables[0].column_names if tables[0].column_names.count(name) == 1]
    alike = [table for table in tables if set(names) <= set(table.column_names)]
    columns = {name: _joined(table[name] for table in alike) for name in names}
    return Sample(public_name(path), columns, holder)


def _joined(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    parts = [column.combine_chunks() for column in columns]
    return pa.concat_arrays(parts if len({part.type for part in parts}) == 1 else list(map(as_texts, parts)))
