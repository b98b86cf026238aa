"""The products that variants stand for when a log is judged."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.catalogue import Catalogue
from streamrec.records import PROFILES
from streamrec.rows.profiles import merge_profiles
from streamrec.settings.inputs import ItemSettings
from streamrec.storage import Ref, Store


class Products:
    """Call it with ids of items for those of their products. `rows` are the items' latest rows."""

    def __init__(self, store: Store, refs: Iterable[Ref], items: ItemSettings) -> None:
        tables = [store.read_table(ref, PROFILES.names) for ref in refs]
        self.rows, catalogue = merge_profiles([PROFILES.empty_table(), *tables]), Catalogue(items)
        catalogue.learn(self.rows)
        self._ids = catalogue.registry.array().cast(pa.string())
        self._products = self._ids.take(catalogue.variants.product[: len(self._ids)])

    def __call__(self, items: pa.ChunkedArray) -> pa.Array:
        return pc.coalesce(self._products.take(pc.index_in(items, self._ids)), items).combine_chunks()
