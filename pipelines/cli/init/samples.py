"""The first rows of a user's files, and what their columns' names and values suggest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import EncodingError, InputError
from streamrec.pipelines.cli.init.choices import Choice
from streamrec.pipelines.cli.init.refusals import refuse_markup
from streamrec.pipelines.cli.init.vocabulary import hints, lacks_companion, mentions, names_an_id, rank
from streamrec.pipelines.reading.files import sample_file
from streamrec.pipelines.reading.paths import find_places, in_natural_order, public_name
from streamrec.rows.times import Times, read_times
from streamrec.rows.values import NO_VALUE, NULLS, as_numbers, as_texts, plain_ids, present, without

_FILES = 8
ROWS = 60_000
_BYTES_A_ROW = 100  # a sample of text ends after so many bytes for each row that is asked for

# How well a column's name fits a role. A whole name from the vocabulary gets up to one more.
NAMED, HINTED_ID, HINTED = 2.0, 1.5, 1.0
_WELL_FILLED = 0.8  # a column with fewer of its cells filled is ranked lower than its name deserves
# A column determines another if their pairs are at most so many times its values. Real logs have slips.
PAIRS_A_VALUE = 1.1


@dataclass(eq=False)
class Sample:
    """Columns as they came, and as text. `used` names those that a setting has taken."""

    name: str
    columns: dict[str, pa.Array]
    holder: str = ""  # the list of items that was unnested
    unnested: bool = False  # a query gives an event's items a row each
    files: Sequence[str] = ()  # those that were read, if they are not all
    is_whole: bool = False  # the files have no more rows
    used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.rows = len(next(iter(self.columns.values())))
        self.texts = {name: without(as_texts(column), NO_VALUE) for name, column in self.columns.items()}
        self.listed = ", ".join(name[:60] for name in list(self.columns)[:60])
        self.codes = cache(self._codes)
        self.times = cache(self._times)

    def filled(self, name: str) -> float:
        """The share of a column's cells that hold something."""
        return 1 - self.texts[name].null_count / self.rows

    def has(self, name: str) -> np.ndarray:
        """Whether each row holds something in a column."""
        return present(self._cells(name))

    def among(self, name: str, values: Iterable[str]) -> np.ndarray:
        """Whether each row holds one of the values in a column."""
        return pc.is_in(self.texts[name], pa.array(values, pa.string())).to_numpy(zero_copy_only=False)

    def values(self, name: str) -> Counter[str]:
        """The values of a column, with the rows that hold each."""
        counts = self._cells(name).drop_null().value_counts()
        return Counter(dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist())))

    def ids(self, name: str) -> pa.Array:
        """The different values of a column, as `fit` reads ids. So 42.0 and 42,0 are both 42."""
        return plain_ids(self.texts[name].drop_null().unique())

    def distinct(self, *names: str) -> int:
        """How many different values, or combinations of them, the rows hold that have all these columns."""
        return count_distinct(*map(self.codes, names))

    def determines(self, name: str, other: str) -> bool:
        """Whether rows that agree in one column nearly always agree in another."""
        return self.distinct(name, other) <= PAIRS_A_VALUE * self.distinct(name)

    def is_unique(self, name: str) -> bool:
        """Whether no value of a column occurs twice."""
        return bool(self.distinct(name) == self.has(name).sum())

    def is_numeric(self, name: str) -> bool:
        """Whether most of what a column holds is numbers."""
        numbers = self.numbers(name)
        return bool(2 * np.isfinite(numbers).sum() > len(numbers))

    def numbers(self, name: str) -> np.ndarray:
        """The first values of a column, with NaN for those that are no number."""
        return as_numbers(self._cells(name).drop_null()[:500]).to_numpy()

    def all_numbers(self, name: str) -> np.ndarray:
        """Each row's number in a column, or NaN."""
        return as_numbers(self.texts[name]).to_numpy(zero_copy_only=False)

    def share(self, name: str, pattern: str) -> float:
        """The share of a column's values in which a regular expression is found."""
        return pc.mean(pc.match_substring_regex(self.texts[name], pattern)).as_py() or 0

    def examples(self, name: str, count: int = 3) -> list[str]:
        return self.texts[name].drop_null().unique()[:count].to_pylist()

    def named(self, role: str, hinted: bool = False) -> list[str]:
        """The unused columns that go by one of a role's names, best first; then those that hint at it."""
        fits = {name: self.fit(name, role) for name in self.unused()}
        found = [name for name, fit in fits.items() if fit >= NAMED or (hinted and fit)]
        worth = {name: fits[name] * min(1, self.filled(name) / _WELL_FILLED) for name in found}
        return sorted(found, key=lambda name: (fits[name] < NAMED, -worth[name]))

    def best_named(self, role: str) -> str:
        """The unused column whose name fits a role best, or "" if none goes by such a name."""
        return next(iter(self.named(role)), "")

    def fit(self, name: str, role: str) -> float:
        """How well a column's name fits a role, or 0 if it does not."""
        if (place := rank(name, role)) is not None:
            return 0 if lacks_companion(name, self.columns) else NAMED + 1 - place
        if role in ("user", "item", "basket") and names_an_id(name, role):
            return NAMED
        if not hints(name, role):
            return 0
        return HINTED_ID if mentions(name, "identifier") else HINTED

    def unused(self) -> list[str]:
        """The columns that hold something and that no setting has taken."""
        return [name for name in self.columns if name not in self.used and self.filled(name)]

    def choose(self, key: str, candidates: Sequence[str]) -> list[Choice]:
        """Take the first candidate, if there is one."""
        if not candidates:
            return []
        name, *others = candidates
        self.used.add(name)
        return [Choice(key, name, [name], others[:3])]

    def _cells(self, name: str) -> pa.Array:
        """A column's texts, in which `NULL`, `N/A` and the like are empty too."""
        return without(self.texts[name], NULLS)

    def _times(self, *names: str, day_first: bool | None = None) -> Times:
        """The times that some columns give together, in UTC."""
        return read_times([self.columns[name] for name in names], None, "UTC", day_first)

    def _codes(self, name: str) -> np.ndarray:
        """A number for each value of a column, with -1 for an empty cell."""
        return self._cells(name).dictionary_encode().indices.fill_null(-1).to_numpy()


def count_distinct(*codes: np.ndarray) -> int:
    """How many combinations of codes the rows hold in which none is -1."""
    stacked = np.stack(codes)
    complete = stacked[:, (stacked >= 0).all(axis=0)]
    return len(np.unique(np.ravel_multi_index(tuple(complete), stacked.max(axis=1, initial=0) + 1)))


def take_sample(path: str, encoding: str, holder: str = "", header: Sequence[str] = ()) -> Sample:
    """Rows from up to a few files at `path`, which are spread over its first to its last."""
    places = in_natural_order(find_places(path))
    if not places:
        raise InputError(f"There is no file to read at {public_name(path)}.")
    chosen = np.unique(np.linspace(0, len(places) - 1, _FILES).astype(int))
    rows = ROWS // len(chosen)
    try:
        refuse_markup(places[0], encoding)
        tables = [table for k in chosen if (table := sample_file(places[k], encoding, rows, holder, header))]
    except EncodingError as error:
        raise EncodingError(f"{error} Here, pass it as --encoding NAME.") from None
    if not tables:
        raise InputError(f"There are no rows in {public_name(path)}.")
    names = [name for name in tables[0].column_names if tables[0].column_names.count(name) == 1]
    alike = [table for table in tables if set(names) <= set(table.column_names)]
    columns = {name: _joined(table[name] for table in alike) for name in names}
    if len(places) > _FILES:
        return Sample(public_name(path), columns, holder, files=[places[k].path for k in chosen])
    small = all(place.size is not None and place.size < _BYTES_A_ROW * rows for place in places)
    return Sample(public_name(path), columns, holder, is_whole=small and max(map(len, tables)) < rows)


def _joined(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    parts = [column.combine_chunks() for column in columns]
    return pa.concat_arrays(parts if len({part.type for part in parts}) == 1 else list(map(as_texts, parts)))
