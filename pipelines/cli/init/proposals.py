"""From the files that the user names to a proposal: each table is sampled, reshaped, and then read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from streamrec.pipelines.cli.init import layouts
from streamrec.pipelines.cli.init.availability import complete_expiry, derive_stock
from streamrec.pipelines.cli.init.catalogues import (
    propose_items,
    propose_items_in_log,
    propose_key,
    propose_parent,
    propose_users,
)
from streamrec.pipelines.cli.init.cells import open_objects
from streamrec.pipelines.cli.init.choices import Choice, column_of
from streamrec.pipelines.cli.init.exclusions import propose_keep
from streamrec.pipelines.cli.init.fills import as_read, drop_rows_without_id, fill_order_lines, fill_variants
from streamrec.pipelines.cli.init.identities import propose_id
from streamrec.pipelines.cli.init.joins import join_tables
from streamrec.pipelines.cli.init.lines import split_lines
from streamrec.pipelines.cli.init.logs import propose_events, room_for_gaps
from streamrec.pipelines.cli.init.opinions import propose_opinions
from streamrec.pipelines.cli.init.queries import QueryBuilder
from streamrec.pipelines.cli.init.refusals import refuse_baskets, require_header
from streamrec.pipelines.cli.init.roles import propose_user_and_item
from streamrec.pipelines.cli.init.samples import Sample, take_sample
from streamrec.pipelines.cli.init.summaries import Proposal, ProposedSection
from streamrec.pipelines.reading.paths import find_places
from streamrec.rows.columns import locate, require
from streamrec.settings import read_settings

# Settings need these before the columns are known, if only to read the files.
_ANY_COLUMNS = {"user": "user", "item": "item", "time": "time"}


def propose(
    log: str,
    out: Path,
    given: Mapping[str, str],
    *,
    items: str | None = None,
    users: str | None = None,
    joins: Sequence[str] = (),
    columns: Sequence[str] = (),
    encoding: str = "utf-8",
) -> Proposal:
    """Settings to be written to `out`. `given` holds the columns that the user has named, by role."""
    reading = {**_ANY_COLUMNS, "encoding": encoding}
    # Reading the paths as settings makes them absolute. The log stands in for those not given.
    paths = {"path": [log, items or log, users or log, *joins], "columns": columns}
    log, catalogue, people, *others = read_settings({"store": "store", "events": reading | paths}).events.path
    events = _reshaped_log(log, out, reading, columns, others, given)
    listed = QueryBuilder("items", catalogue, reading, take_sample(catalogue, encoding)) if items else None

    given = _located(events.sample, given)
    ids = propose_user_and_item(events.sample, given, listed.sample if listed else None)
    user, item = column_of(ids, "user"), column_of(ids, "item")
    layouts.complete_items(events, item)
    choices = propose_events(events.sample, ids, given.get("time", ""))
    choices += propose_id(events, choices)
    sample = events.sample
    choices += propose_opinions(sample, user, choices)
    if listed:
        described = _catalogue(listed, out, sample, item)
        ids_column, names_column = column_of(described.choices, "id"), column_of(described.choices, "name")
        choices += propose_keep(sample, item, _names(described.sample, ids_column, names_column))
    else:
        choices += propose_keep(sample, item, _names(sample, item, sample.best_named("name")))
        described = ProposedSection(sample, propose_items_in_log(sample, item, user), [])
    _ask_if_nothing_is_left(choices)
    choices += room_for_gaps(sample, choices)

    source = [Choice("path", _relative(log, out))]
    if events.events.get("columns"):
        source.append(Choice("columns", list(columns)))
    if encoding != "utf-8":
        source.append(Choice("encoding", encoding))
    sections = {"events": _section(events, source + choices, () if listed else described.choices)}
    if described.choices:
        sections["items"] = described
    if users:
        table = QueryBuilder("users", people, reading, take_sample(people, encoding))
        key = propose_key(table.sample, sample, user, "user")
        path = Choice("path", _relative(people, out))
        sections["users"] = _section(table, [path, key, *propose_users(table.sample)])
    return Proposal(f"{'shop' if out.stem == 'streamrec' else out.stem}.store", sections)


def _reshaped_log(
    path: str,
    out: Path,
    reading: Mapping[str, str],
    columns: Sequence[str],
    joins: Sequence[str],
    given: Mapping[str, str],
) -> QueryBuilder:
    """The log with the steps that give it a complete row for each item."""
    encoding = reading["encoding"]
    query = QueryBuilder("events", path, reading, take_sample(path, encoding))
    if not columns and not any(query.sample.named(role) for role in ("user", "stand_in", "item", "time")):
        refuse_baskets(find_places(path)[0], encoding)
    layouts.split_fields(query, _relative(path, out), columns)
    if not query.steps and columns:
        sample = take_sample(path, encoding, header=columns)
        query = QueryBuilder("events", path, {**reading, "columns": columns}, sample)
    elif not query.steps:
        require_header(list(query.sample.columns), query.sample.name)
    for other in joins:
        join_tables(query, other, _relative(other, out), take_sample(other, encoding))
    open_objects(query, given)
    split_lines(query, given.get("item", ""))
    if not query.sample.holder:
        fill_order_lines(query)
        layouts.mark_taken_back(query)
    return query


def _located(log: Sample, given: Mapping[str, str]) -> dict[str, str]:
    """The columns that the user has named, as the log spells them."""
    header = list(log.columns)
    require(header, {name: f"--{role}" for role, name in given.items()}, log.name)
    places = locate(header, given.values(), log.name)
    return {role: header[places[name]] for role, name in given.items()}


def _catalogue(query: QueryBuilder, out: Path, log: Sample, item: str) -> ProposedSection:
    key = propose_key(query.sample, log, item, "item")
    ids = key.columns[0]
    layouts.complete_catalogue(query, ids, log, item)
    fill_variants(query)
    derive_stock(query)
    complete_expiry(query)
    parent = propose_parent(query.sample, query.sample.unused(), ids)
    drop_rows_without_id(query, ids, column_of(parent, "parent"))
    query.sample = as_read(query.sample, ids, column_of(parent, "parent"))
    choices = parent + propose_items(query.sample)
    _ask_if_nothing_is_left(choices)
    return _section(query, [Choice("path", _relative(query.path, out)), key, *choices])


def _section(query: QueryBuilder, choices: list[Choice], others: Sequence[Choice] = ()) -> ProposedSection:
    """The choices with the query that they need. The `others`, of another section, name its columns too."""
    made = [*choices, *others]
    used = {name for choice in made if choice.value is not None for name in choice.columns}
    asked_about = {name for choice in made for name in choice.columns}
    return ProposedSection(query.sample, choices + query.choices(asked_about), query.unused(used))


def _ask_if_nothing_is_left(choices: Sequence[Choice]) -> None:
    """Turn a condition that leaves out the whole sample into a question."""
    for choice in choices:
        if choice.entry and choice.left_out is not None and choice.left_out.all():
            choice.remark = (
                f"can it be right that the sample has only {choice.remark}? None is left out for it"
            )
            choice.value = choice.left_out = None


def _names(table: Sample, key: str, name: str) -> dict[str, str]:
    """Each item's commonest name, by its id."""
    if not name:
        return {}
    pairs = pa.table([table.texts[key], table.texts[name]], ["id", "name"]).drop_null()
    counts = pairs.group_by(["id", "name"], use_threads=False).aggregate([([], "count_all")])
    commonest_last = counts.sort_by("count_all").to_pydict()
    return dict(zip(commonest_last["id"], commonest_last["name"]))


def _relative(path: str, out: Path) -> str:
    """A path from the settings' folder if it lies near, so that the two can move together."""
    relative = path if "://" in path else os.path.relpath(path, out.absolute().parent)
    if relative.startswith(os.path.join("..", "..", "")):
        return path
    return os.path.join(".", relative) if relative.startswith("~") else relative
