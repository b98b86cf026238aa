"""The files that may have changed since they were read. An idle poll ends here."""

import os
import secrets
from collections.abc import Callable, Collection

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import LearnedTable, Ledger
from streamrec.pipelines.reading.paths import Place, Unreachable, find_places, in_natural_order, public_name
from streamrec.rows.columns import PROFILED, Subject
from streamrec.settings import Settings

# Marks the stamp of a file that this process set aside. Any other process tries the file again.
_SET_ASIDE = f" set aside by {secrets.token_hex(4)}"


def changed_places(
    settings: Settings,
    ledger: Ledger,
    ignored: Collection[Subject],
    following: bool,
    fed: bool,
    report: Ingested,
) -> dict[Subject, list[Place]]:
    """The log's files that may have changed, and all files of a catalogue in which one may have.

    The paths of `ignored` are not listed. While `following` files, a path without any is no error.
    `fed` says whether a feed has brought rows.
    """

    def is_new(place: Place, stamp: str) -> bool:
        if following and stamp == place.stamp + _SET_ASIDE:
            report.set_aside[place.name] = ""  # as before
            return False
        return stamp != place.stamp

    def listed(
        subject: Subject, others: Collection[str] = (), keep: Callable[[Place], bool] = bool
    ) -> list[Place]:
        if subject in ignored:
            return []
        found: dict[str, Place] = {}
        section, query = getattr(settings, subject), f"{subject}.query"
        for path in [query] if section.query else section.path:
            try:
                if section.query:
                    from streamrec.pipelines.reading.sql.places import (
                        query_places,
                    )  # DuckDB takes time to load

                    places = query_places(settings, subject, _sighted(ledger, query)[1], following)
                else:
                    places = find_places(path, settings.store)
            except InputError as error:
                if not following:
                    raise
                report.set_aside[public_name(path)] = str(error)
                continue
            if not places and not following:
                report.notes.append(_no_file(path, subject, fed or bool(ledger.sources)))
            for place in in_natural_order(filter(keep, places)):
                if len(places) == 1 or place.name not in others:
                    found.setdefault(place.name, place)
        return list(found.values())

    changed: dict[Subject, list[Place]] = {}
    catalogues: set[str] = set()  # which may lie among the log's files
    for subject in PROFILED:
        places, stamps = listed(subject), ledger.state.catalogues.get(subject, LearnedTable()).stamps
        if subject == "items" and settings.items.complete:  # so that changing the setting has it read again
            places = [place._replace(stamp=f"{place.stamp} complete") for place in places]
        catalogues.update(place.name for place in places)
        changed[subject] = places if len(stamps) != len(places) or any(map(is_new, places, stamps)) else []
    logs = listed("events", catalogues, lambda at: is_new(at, _sighted(ledger, at.name)[0]))
    changed["events"] = [place._replace(bookmark=_sighted(ledger, place.name)[1]) for place in logs]
    return changed


def with_bookmark(stamp: str, bookmark: str) -> str:
    """A stamp as the ledger keeps it. So whatever clears that has the source read from its start."""
    return f"{stamp}\n{bookmark}" if bookmark else stamp


def _sighted(ledger: Ledger, name: str) -> list[str]:
    return [*ledger.sighting(name).stamp.split("\n", 1), ""]


def set_aside_stamp(place: Place, error: InputError) -> str:
    """The stamp under which a bad file is not tried again until it changes."""
    return with_bookmark("" if isinstance(error, Unreachable) else place.stamp + _SET_ASIDE, place.bookmark)


def _no_file(path: str, subject: Subject, has_events: bool) -> str:
    """A note. Only a folder or a glob of the log may be empty, and only if events come otherwise."""
    problem = f"There is no file to read at {public_name(path)}"
    if subject == "events" and has_events and (os.path.isdir(path) or "*" in path):
        return f"{problem}."
    raise InputError(f"{problem}. Check {subject}.path.")
