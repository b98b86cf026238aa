"""The settings as a commit keeps them, and what a change to them calls for."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any

from streamrec.errors import SettingsError
from streamrec.records import BLOCK, conformed
from streamrec.rows.guests import INPUTS, Conventions
from streamrec.rows.matching import matching_rows
from streamrec.settings import Settings, read_settings
from streamrec.settings.inputs import EventSettings
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Commit
from streamrec.storage.snapshots import is_outdated
from streamrec.storage.store import Store

_TABLES = ("events", "items", "users")
_FEEDBACK = ("events.shown", "events.dismissed")
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|\?.*=.*")


class Remedy(IntEnum):
    """What it takes to apply a changed setting to the events that a store holds."""

    NOTHING = 0
    RELEARN = 1  # from the blocks
    REWRITE = 2  # from the blocks, less what is no longer named, with the items and users read again
    REREAD = 3  # from the sources


def stored_form(settings: Settings) -> dict[str, Any]:
    """What a commit keeps: every value, so that later defaults change nothing, and no credentials."""
    values = settings.model_dump(mode="json", exclude={"store", "kafka", "watch"})
    for name in _TABLES:
        values[name]["path"] = [
            _CREDENTIALS.sub("", at) if "://" in at else at for at in values[name]["path"]
        ]
    return values


def settings_of(store: Store, commit: Commit) -> Settings:
    """The settings that a version was made with."""
    return read_settings({**commit.settings, "store": store.location})


def conventions_of(commit: Commit) -> Conventions:
    """What the log's own rows have settled, where the settings are silent."""
    return Conventions.model_validate(commit.part(INPUTS).state or {})


def changes(store: Store, commit: Commit, settings: Settings) -> dict[str, Remedy]:
    """A phrase for each setting that differs from the commit's. Where the files lie does not count."""
    if not commit.version:
        return {}
    old, new = (_flat(stored_form(each)) for each in (settings_of(store, commit), settings))
    found = {}
    for key, value in new.items():
        if value != old[key]:
            phrase = f"{key} was {_shown(old[key])} and is now {_shown(value)}"
            remedy = _remedy(key, old[key], value)
            if key in _FEEDBACK and _names_events(store, commit, settings.events, key.partition(".")[2]):
                phrase, remedy = f"{phrase}, which rows meet that were learned as events", Remedy.REREAD
            found[phrase] = remedy
    return found


def adds_amount(commit: Commit, settings: Settings) -> bool:
    """Whether the settings have `events.amount`, and a store's have not."""
    return bool(commit.version and settings.events.amount and not commit.settings["events"].get("amount"))


def only_adds_amount(store: Store, commit: Commit, settings: Settings) -> bool:
    """Whether nothing else calls for a rebuild. The reports ask for this edit, so one then starts unasked."""
    if not adds_amount(commit, settings):
        return False
    return sum(need > Remedy.NOTHING for need in changes(store, commit, settings).values()) == 1


def has_other_feedback(commit: Commit, settings: Settings) -> bool:
    """Whether `events.shown` or `events.dismissed` differs from the commit's."""
    old = commit.settings["events"]
    new = settings.events.model_dump(mode="json", include={"shown", "dismissed"})
    return any(value != old.get(name, {}) for name, value in new.items())


def _names_events(store: Store, commit: Commit, names: EventSettings, setting: str) -> bool:
    """Whether a stored event meets `shown` or `dismissed`. False if their columns are not stored."""
    conditions = names.feedback_conditions.get(setting, ())
    stored = {getattr(names, role): role for role in ("user", "item", "basket", "type", "quantity", "amount")}
    if not conditions or any(condition.column not in stored for condition in conditions):
        return False
    roles = {condition.column: stored[condition.column] for condition in conditions}
    for entry in commit.entries("block"):
        with suppress(Damaged):
            rows = conformed(store.read_table(entry.ref, list(roles.values())), BLOCK)
            if matching_rows({name: rows[role] for name, role in roles.items()}, conditions, len(rows)).any():
                return True
    return False


def check_settings(store: Store, commit: Commit, settings: Settings) -> None:
    """Refuse settings under which the store's events would have been read or learned differently."""
    # A new release may have other defaults. It learns the log again anyway.
    done_anyway = Remedy.RELEARN if is_outdated(commit) else Remedy.NOTHING
    if changed := [phrase for phrase, need in changes(store, commit, settings).items() if need > done_anyway]:
        raise SettingsError(
            f"The settings no longer match the store {store.location}: {'; '.join(changed)}. Change them "
            "back, or relearn with `streamrec fit CONFIG --rebuild` (in Python, rebuild=True)."
        )


def described_otherwise(old: Settings, new: Settings) -> list[str]:
    """Which of "items" and "users" have rows that depend on a setting which differs."""
    before, after = (_flat(stored_form(each)) for each in (old, new))
    keys = [key for key in after if before[key] != after[key]]
    sections = {
        key.partition(".")[0] for key in keys if _remedy(key, before[key], after[key]) > Remedy.RELEARN
    }
    return [name for name in _TABLES[1:] if name in sections]


def _flat(values: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    # Their names come and go, and the order of an experiment's arms matters.
    whole = {"shelves": values["shelves"], "experiments": json.dumps(values["experiments"])}
    sections = {name: keys for name, keys in values.items() if name not in whole}
    flat = {
        f"{name}.{key}": value for name in sections for key, value in values[name].items() if key != "path"
    }
    return flat | whole


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _remedy(key: str, old: Any, new: Any) -> Remedy:
    section, _, name = key.partition(".")
    if key in ("ranker.lanes", "events.record_pages", *_FEEDBACK):  # they are for the runs to come
        return Remedy.NOTHING
    is_new_amount = key == "events.amount" and old is None  # events whose sources are gone stay without one
    has_same_types = key == "events.weights" and set(old) == set(new)
    if section == "ranker" or name in ("numbers", "goal") or is_new_amount or has_same_types:
        return Remedy.RELEARN
    if section not in _TABLES or name in ("encoding", "max_rejected", "cursor", "folder", "complete"):
        return Remedy.NOTHING
    fewer = name in ("weights", "context") and set(new) < set(old)
    blocks_suffice = section != "events" or fewer or (name == "passed_over" and new is None)
    return Remedy.REWRITE if blocks_suffice else Remedy.REREAD
