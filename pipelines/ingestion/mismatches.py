"""Finding that the ids in a table of items or users miss those of the log, and why."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded
from streamrec.errors import InputError
from streamrec.records import GUEST
from streamrec.rows.columns import Subject
from streamrec.storage import Ref, Store

_JUDGED_BLOCKS = 4
_FEW_IDS, _MANY_IDS = 3, 10  # that show an alteration; that show a wrong column
_ALTERATIONS: dict[str, Callable[[str], str]] = {
    "one of them has lost its leading zeros": lambda text: text.lstrip("0"),
    "their ids differ in case or Unicode form": folded,
}


def mismatch(
    store: Store, subject: Subject, tables: Sequence[Ref], blocks: Sequence[Ref]
) -> InputError | None:
    """The error for a table whose ids miss those of the log's latest blocks, with the cause if it shows."""

    def distinct(refs: Sequence[Ref], name: str) -> set[str]:
        return {text for ref in refs for text in store.read_table(ref, [name])[name].unique().to_pylist()}

    key = subject.removesuffix("s")
    logged = distinct(blocks[-_JUDGED_BLOCKS:], key) - {GUEST}
    sought, found = pa.array(logged, pa.string()), set[str]()
    for ids in (store.read_table(ref, ["id"])["id"] for ref in tables):
        found.update(ids.filter(pc.is_in(ids, sought)).to_pylist())
    if len(logged) - len(found) < _FEW_IDS:
        return None
    listed = distinct(tables, "id")
    lacking, spare = sorted(logged - listed), sorted(listed - logged)
    problem = f"{len(lacking):,} of the log's {len(logged):,} {subject} are not in the table of {subject}"
    for cause, loosened in _ALTERATIONS.items():
        originals = {loosened(text): text for text in spare}
        pairs = [(text, originals[form]) for text in lacking if (form := loosened(text)) in originals]
        if len(pairs) >= max(_FEW_IDS, len(lacking) / 2):
            return InputError(
                f"{problem}, which has {pairs[0][1]!r} for {pairs[0][0]!r}: {cause}. Export both with "
                "the ids as text, and do not save them from a spreadsheet."
            )
    if subject == "items" and len(lacking) == len(logged) and min(len(logged), len(listed)) >= _MANY_IDS:
        return InputError(
            f"{problem}: the log has ids such as {lacking[0]!r}, and the table such as {spare[0]!r}. Set "
            f"{subject}.id to the column with the log's ids."
        )
    return None
