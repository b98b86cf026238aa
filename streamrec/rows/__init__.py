"""Rows as users have them, checked and turned into the log's records. All sources go through here."""

from streamrec.rows.blocks import Records, records_of
from streamrec.rows.counts import Counts
from streamrec.rows.events import Checked, check_events
from streamrec.rows.json import table_of
from streamrec.rows.profiles import check_profiles
from streamrec.rows.times import instant
from streamrec.rows.values import attribute_text, id_text

__all__ = [
    "Checked",
    "Counts",
    "Records",
    "attribute_text",
    "check_events",
    "check_profiles",
    "id_text",
    "instant",
    "records_of",
    "table_of",
]
