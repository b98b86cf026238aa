from typing import Annotated

import typer

from streamrec.pipelines.cli.options import StoreLocation
from streamrec.pipelines.terminal import say


def forget(
    store: StoreLocation, user: Annotated[str, typer.Option(metavar="ID", help="The user to erase.")]
) -> None:
    """Erase a user from every version that the store keeps. This cannot be undone."""
    from streamrec.pipelines.fitting.forgetting import forget_user
    from streamrec.rows import id_text
    from streamrec.storage import Store

    commit, committed, rows = forget_user(Store(store), id_text(user))
    if not committed:
        say(f"The store holds nothing of user {user!r}.")
        return
    say(
        f"Version {commit.version} erases user {user!r}: {rows['block']:,} events, {rows['outcomes']:,} "
        f"outcomes, {rows['users']:,} user rows and {rows['rejected']:,} rejected rows."
    )
    say("The weights that all users share still reflect them, until `streamrec fit CONFIG --rebuild`.")
