"""A folder with a store, into which tests ingest and commit without learning."""

import pyarrow as pa

from streamrec.pipelines.ingestion import Sizes, ingest
from streamrec.records import BLOCK
from streamrec.settings import read_settings
from streamrec.storage import Store
from streamrec.storage.commits import Totals
from streamrec.storage.stored_settings import stored_form

HEADER = "user,item,time\n"
TINY = Sizes(piece_bytes=64, task_rows=7, block_rows=3)


class Shop:
    def __init__(self, folder, items=None, users=None, **events):
        self.folder = folder
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        self.events = {"path": folder / "logs", "user": "user", "item": "item", "time": "time", **events}
        self.sections = {"items": items or {}, "users": users or {}}
        self.store = Store(folder / "store")

    @property
    def settings(self):
        return read_settings({"store": self.store.location, "events": self.events, **self.sections})

    @property
    def head(self):
        return self.store.head(missing_ok=True)

    def write(self, name, content, mode="wb"):
        path = self.folder / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return path

    def save(self, name, frame):
        """Write a dataframe in the format that its name says."""
        path = self.folder / "logs" / name
        if name.endswith(".jsonl"):
            frame.to_json(path, orient="records", lines=True)
        else:
            method = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)
            method(path, index=False)
        return path

    def append(self, name, content):
        return self.write(name, content, "ab")

    def ingest(self, client=None, **options):
        head = self.head
        ingested = ingest(self.settings, self.store, head, client, **options)
        if ingested.changed:
            draft = head.draft("fit")
            draft.settings = stored_form(self.settings)
            if options.get("reread"):
                draft.log, draft.next_sequence, draft.baskets, draft.totals = (), 0, 0, Totals()
            ingested.add_to(draft)
            self.store.commit(draft)
        return ingested

    def load(self, content, name="log.csv", **options):
        """Ingest one more file, and return (events, rejected, skipped, duplicates)."""
        self.write(name, content)
        return fates(self.ingest(**options))

    def table(self, kind="block"):
        tables = [self.store.read_table(entry.ref) for entry in self.head.entries(kind)]
        return pa.concat_tables(tables, promote_options="default") if tables else BLOCK.empty_table()

    def column(self, name, kind="block"):
        return self.table(kind)[name].to_pylist()

    def rows(self, *names, kind="block"):
        return list(zip(*(self.column(name, kind) for name in names)))


def fates(ingested):
    counts = ingested.counts
    return counts.events, counts.rejected, counts.skipped, counts.duplicates
