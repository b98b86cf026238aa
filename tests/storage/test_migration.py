"""A store of format 1 whose ids are floats is read as today's rules would have read its rows."""

import pandas as pd
import pyarrow as pa

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.pipelines.ingestion.ledger import PART
from streamrec.storage import Part
from streamrec.storage.tables import flatten
from tests.ingestion.shop import Shop, fates

ROWS = pd.DataFrame({"user": "14006", "item": ["7", "1.10"], "time": [1, 2], "id": ["5", None]})


def as_format_1(shop):
    """Commit the store's block with floats for its whole numbers, and without the later columns."""
    block = shop.table().drop_columns(["order", "amount", "visitor"]).to_pydict()
    block |= {"user": ["14006.0"] * 2, "item": ["7.0", "1.10"], "event_id": ["5.0", None]}
    block |= {f"{name}_hash": hash_texts(pa.array(block[name])) for name in ("user", "item")}
    arrays, types = flatten(pa.table(block, pa.schema(map(shop.table().field, block))))
    draft = shop.head.draft("fit")
    (entry,) = draft.log
    ref = shop.store.write_arrays("block", arrays, {"columns": types})
    ref = ref.model_copy(update={"rows": 2, "span": entry.ref.span})
    draft.log = (entry.model_copy(update={"ref": ref}),)
    source = ["dataframe 1", [0, 0, "", 0, 0, 0], 2, 2, 0, 2_000_000, False, False]
    draft.parts[PART] = Part(state={"sources": {"0": source}, "next_number": 1})
    return draft


def test_old_ids_are_read_as_whole_numbers_and_their_rows_do_not_come_twice(tmp_path):
    shop = Shop(tmp_path, id="id")
    shop.ingest(events=ROWS)
    expected = shop.table()
    shop.store.commit(as_format_1(shop))
    assert shop.table() == expected.select(shop.table().column_names)
    assert shop.store.read_table(shop.head.log[0].ref, ["user_hash"]) == expected.select(["user_hash"])
    assert fates(shop.ingest(events=ROWS.assign(user="14006.0"))) == (0, 0, 0, 2)


def test_a_user_who_was_forgotten_as_a_float_stays_out(tmp_path):
    shop = Shop(tmp_path)
    shop.ingest(events=ROWS.assign(user="other"))
    draft = shop.head.draft("forget")
    marks = pa.table({"user_hash": [hash_text("14006.0")], "until": [10**7]})
    draft.forgotten = shop.store.write_table("forgotten", marks)
    shop.store.commit(draft)
    assert fates(shop.ingest(events=ROWS.assign(user="14006.0"))) == (0, 0, 2, 0)
