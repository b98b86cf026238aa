from typing import Annotated

import typer

from streamrec.errors import InputError
from streamrec.pipelines.cli.options import StoreLocation
from streamrec.pipelines.terminal import say


def forget(
    store: StoreLocation,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Further users, after --user.")
    ] = None,
    user: Annotated[list[str] | None, typer.Option(metavar="ID...", help="The users to erase.")] = None,
    users: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="One id on each line, or a table with the log's user column."),
    ] = None,
) -> None:
    """Erase users from every version that the store keeps. This cannot be undone."""
    from streamrec.pipelines.fitting.forgetting import forget_users
    from streamrec.pipelines.reading.id_lists import read_ids
    from streamrec.rows import id_text
    from streamrec.storage import Store

    if not (user or users) or (more and not user):
        raise InputError("Name the users to forget with --user ID... or --users FILE.")
    ids = [id_text(text) for text in (*(user or ()), *(more or ()))]
    if users:
        ids += read_ids(users, Store(store).head().settings["events"]["user"])
    commit, rows, linked = forget_users(Store(store), ids)
    who = f"user {ids[0]!r}" if len(set(ids)) == 1 else f"{len(set(ids)):,} users"
    who += f" and {linked:,} linked ids" * bool(linked)
    if not rows:
        say(f"The store holds nothing of {who}. Version {commit.version} keeps out their rows up to now.")
        return
    say(
        f"Version {commit.version} erases {who}: {rows['block']:,} events, {rows['outcomes']:,} "
        f"outcomes, {rows['users']:,} user rows and {rows['rejected']:,} rejected rows."
        + f" Also {rows['exposures']:,} exposures to experiments."
        * bool(rows["exposures"])
    )
    say("The weights that all users share still reflect them, until `streamrec fit CONFIG --rebuild`.")
