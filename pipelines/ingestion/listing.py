"""The files that may have changed since they were read. An idle poll ends here."""

import os
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import LearnedTable, Ledger
from streamrec.pipelines.reading.paths import Place, Unreachable, find_places, in_natural_order, public_name
from streamrec.rows.columns import PROFILED, Subject
from streamrec.settings import Settings

# Marks the stamp of a file that this process set aside. Any other process tries the file again.
_SET_ASIDE = f" set aside by {secrets.token_hex(4)}"


@dataclass
class Listing:
    """Lists the settings' paths. While `following` files, a path without any is no error."""

    settings: Settings
    ledger: Ledger
    report: Ingested
    following: bool
    is_fed: bool  # whether a feed has brought rows

    def changed_places(self, ignored: Collection[Subject]) -> dict[Subject, list[Place]]:
        """The log's files that may have changed, and all files of a catalogue in which one may have."""
        changed: dict[Subject, list[Place]] = {}
        catalogues: set[str] = set()  # which may lie among the log's files
        for subject in PROFILED:
            places = [] if subject in ignored else self._listed(subject)
            if subject == "items" and self.settings.items.complete:  # changing that has them read again
                places = [place._replace(stamp=f"{place.stamp} complete") for place in places]
            catalogues.update(place.name for place in places)
            stamps = self.ledger.state.catalogues.get(subject, LearnedTable()).stamps
            has_changed = len(stamps) != len(places) or any(map(self._is_new, places, stamps))
            changed[subject] = places if has_changed else []
        logs = [] if "events" in ignored else self._listed("events", catalogues)
        changed["events"] = [place._replace(bookmark=self._last_seen(place.name)[1]) for place in logs]
        return changed

    def _listed(self, subject: Subject, others: Collection[str] = ()) -> list[Place]:
        """A section's files in order. The `others` count only where a path names nothing else."""
        found: dict[str, Place] = {}
        section = getattr(self.settings, subject)
        for path in [f"{subject}.query"] if section.query else section.path:
            places = self._places_at(path, subject)
            wanted = places
            if subject == "events":  # a log may have very many files, so only the new ones are sorted
                wanted = [place for place in places if self._is_new(place, self._last_seen(place.name)[0])]
            for place in in_natural_order(wanted):
                if len(places) == 1 or place.name not in others:
                    found.setdefault(place.name, place)
        return list(found.values())

    def _places_at(self, path: str, subject: Subject) -> list[Place]:
        try:
            if getattr(self.settings, subject).query:
                # DuckDB takes time to load.
                from streamrec.pipelines.reading.sql.places import query_places

                places = query_places(self.settings, subject, self._last_seen(path)[1], self.following)
            else:
                places = find_places(path, self.settings.store)
        except InputError as error:
            if not self.following:
                raise
            self.report.set_aside[public_name(path)] = str(error)
            return []
        if not places and not self.following:
            self.report.notes.append(_no_file(path, subject, self.is_fed or bool(self.ledger.sources)))
        return places

    def _is_new(self, place: Place, stamp: str) -> bool:
        if self.following and stamp == place.stamp + _SET_ASIDE:
            self.report.set_aside[place.name] = ""  # for the same reason as before
            return False
        return stamp != place.stamp

    def _last_seen(self, name: str) -> tuple[str, str]:
        """The stamp and the bookmark that `with_bookmark` joined."""
        stamp, _, bookmark = self.ledger.sighting(name).stamp.partition("\n")
        return stamp, bookmark


def with_bookmark(stamp: str, bookmark: str) -> str:
    """A stamp as the ledger keeps it. So whatever clears that has the source read from its start."""
    return f"{stamp}\n{bookmark}" if bookmark else stamp


def set_aside_stamp(place: Place, error: InputError) -> str:
    """The stamp under which a bad file is not tried again until it changes."""
    return with_bookmark("" if isinstance(error, Unreachable) else place.stamp + _SET_ASIDE, place.bookmark)


def _no_file(path: str, subject: Subject, has_events: bool) -> str:
    """A note. Only a folder or a glob of the log may be empty, and only if events come otherwise."""
    problem = f"There is no file to read at {public_name(path)}"
    if subject == "events" and has_events and (os.path.isdir(path) or "*" in path):
        return f"{problem}."
    raise InputError(f"{problem}. Check {subject}.path.")
