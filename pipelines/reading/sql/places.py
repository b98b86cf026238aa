"""A section's query as one source, with a stamp that changes when its rows may have."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import replace

from streamrec.errors import InputError
from streamrec.pipelines.reading.paths import Place, Unreachable, find_places, in_natural_order, public_name
from streamrec.pipelines.reading.sql.cells import TimeForm
from streamrec.pipelines.reading.sql.cursors import Cursor
from streamrec.pipelines.reading.sql.databases import Database, engine_of
from streamrec.pipelines.reading.sql.over_files import FileQuery
from streamrec.pipelines.reading.sql.polling import database_place, poller_of
from streamrec.rows.columns import Subject, wanted_columns
from streamrec.settings import Settings
from streamrec.settings.queries import Mention, located, mentions

# The longest wait for another client's lock. While `watch` reads a database, its other sources wait too.
_LOCK_SECONDS, _FOLLOWING_LOCK_SECONDS = 30, 2


def query_places(settings: Settings, subject: Subject, bookmark: str, following: bool) -> list[Place]:
    """The sources that a section's `query` stands for, unless it rests. A scan left `bookmark`."""
    section, name = getattr(settings, subject), f"{subject}.query"
    if not any(map(engine_of, section.path)):
        query = file_query(settings, subject)
        if section.cursor:
            raise InputError(f"{subject}.cursor needs a database at {subject}.path. Files need no cursor.")
        if subject == "events" and settings.events.per_file:
            return list(map(_place, _for_each_file(query)))
        return [_place(query)]
    if len(section.path) > 1:
        raise InputError(f"{subject}.path names a database, so it can name nothing else.")
    lock_seconds = _FOLLOWING_LOCK_SECONDS if following else _LOCK_SECONDS
    database = Database(name, section.path[0], section.query, settings.events.timezone, lock_seconds)
    cursor = _cursor(settings, subject, database)
    if following:
        places = poller_of(settings.store, database, cursor).places(bookmark)
    else:
        places = [database_place(database, cursor, bookmark)]
    if subject == "events":
        return places
    return [place._replace(scan=database.scan) for place in places]  # a table of profiles is read whole


def _cursor(settings: Settings, subject: Subject, database: Database) -> Cursor | None:
    column, events = getattr(settings, subject).cursor, settings.events
    if not column:
        return None
    if subject != "events":
        return Cursor(database, column)
    watched = {}
    if column != events.updated and (events.id or events.has_orders):
        wanted = wanted_columns(settings, "events")
        watched = {name: setting for name, setting in wanted.items() if name != column}
        watched |= dict.fromkeys(events.keep, "events.keep")
    return Cursor(
        database, column, tuple(watched.items()), column in (events.id, events.basket, *events.time)
    )


def _place(query: FileQuery) -> Place:
    places = [place for found in query.tables.values() for place in found]
    stamp = zlib.crc32(repr([query.text, *(place[:2] for place in places)]).encode())
    size = sum(2**40 if place.size is None else place.size for place in places)
    return Place(query.name, f"{stamp:08x}", size, max([0, *(at.modified for at in places)]), query.scan)


def _for_each_file(query: FileQuery) -> Iterator[FileQuery]:
    """The query with each file of the table `events` in the place of them all."""
    own = [mention for mention in query.tables if mention.table == "events"]
    if not own:
        raise InputError("events.per_file needs a query that selects from the table `events`.")
    for file in query.tables[own[0]]:
        if file.size != 0:
            tables = {**query.tables, **{mention: [file] for mention in own}}
            yield replace(query, name=f"{query.name} on {file.name}", tables=tables)


def file_query(settings: Settings, subject: Subject) -> FileQuery:
    """A section's query with the files that it names. Those at `path` also go by the section's name."""
    section = getattr(settings, subject)
    tables: dict[Mention, list[Place]] = {}
    named = {os.path.basename(path).partition(".")[0].lower(): (path,) for path in section.path}
    try:
        mentioned = mentions(section.query)
    except ValueError as error:
        raise InputError(f"{subject}.query failed: {error}") from None
    for mention in mentioned:
        paths = tuple(located(name, section.folder, section.path) for name in mention.files)
        for path in paths or (named | {subject: section.path}).get(mention.table, ()):
            if not (found := in_natural_order(find_places(path, settings.store))):
                raise Unreachable(f"There is no file to read at {public_name(path)}. Check {subject}.query.")
            tables.setdefault(mention, []).extend(found)
    header = settings.events.columns if subject == "events" else ()
    times = TimeForm(settings.events.timezone, settings.events.time_format)
    return FileQuery(f"{subject}.query", section.query, tables, times, header)
