from typing import Annotated

import typer

from streamrec.errors import InputError
from streamrec.pipelines.cli.options import StoreLocation
from streamrec.pipelines.terminal import say


def forget(
    store: StoreLocation,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Further ids, after --user or --visitor.")
    ] = None,
    user: Annotated[list[str] | None, typer.Option(metavar="ID...", help="The users to erase.")] = None,
    users: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="One id on each line, or a table with the log's user column."),
    ] = None,
    visitor: Annotated[
        list[str] | None,
        typer.Option(metavar="ID...", help="Visitors, each with the account that last logged in there."),
    ] = None,
) -> None:
    """Erase users from every version that the store keeps. This cannot be undone."""
    from streamrec.pipelines.fitting.forgetting import forget_users
    from streamrec.pipelines.reading.id_lists import read_ids
    from streamrec.rows import id_text
    from streamrec.storage import Store

    if not (user or users or visitor) or (more and not (user or visitor)):
        raise InputError("Name the users to forget with --user ID..., --users FILE or --visitor ID...")
    if more and user and visitor:
        raise InputError(f"{more[0]!r} could be a user or a visitor. Put --user or --visitor before each id.")
    accounts = [id_text(one) for one in [*user, *(more or ())]] if user else []
    visitors = [id_text(one) for one in [*visitor, *(more or ())]] if visitor else []
    if users:
        accounts += read_ids(users, Store(store).head().settings["events"]["user"])
    commit, rows, linked, only_visitors = forget_users(Store(store), accounts, visitors)
    kinds = {"user": sorted(set(accounts)), "visitor": sorted(set(visitors))}
    names = [
        f"{kind} {ids[0]!r}" if len(ids) == 1 else f"{len(ids):,} {kind}s"
        for kind, ids in kinds.items()
        if ids
    ]
    if linked:
        names.append(f"{linked:,} linked ids")
    who = " and ".join(names)
    if rows:
        shown = f" Also {rows['shown']:,} shown lists." if rows["shown"] else ""
        if rows["exposures"]:
            shown += f" Also {rows['exposures']:,} exposures to shelves."
        say(
            f"Version {commit.version} erases {who}: {rows['block']:,} events, {rows['outcomes']:,} "
            f"outcomes, {rows['users']:,} user rows and {rows['rejected']:,} rejected rows.{shown}"
        )
        say("The weights that all users share still reflect them, until `streamrec fit CONFIG --rebuild`.")
    else:
        say(f"The store holds nothing of {who}. Version {commit.version} keeps out their rows up to now.")
    for other in only_visitors[:10]:
        say(f"No account has the id {other!r}, but a visitor does. To erase that one, use --visitor {other}.")
