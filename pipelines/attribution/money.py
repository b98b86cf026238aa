"""What the reports say when purchases lack their money."""

from streamrec.pipelines.attribution.crediting import Credited
from streamrec.pipelines.reports.words import counted
from streamrec.settings.inputs import EventSettings


def hints(names: EventSettings) -> list[str]:
    """How to get figures of money, if the settings give none."""
    if names.amount:
        return []
    return [
        'To see money, name the column with each line\'s total under [events], as in amount = "total". '
        "Then restart `watch` or `serve --watch` if one runs, and else run `fit`. It reads the log again."
    ]


def count_unpriced(part: Credited) -> int:
    """How many purchases of the people who were shown a list have no amount."""
    lacking = part.actions["is_bought"] & part.actions["amount"].isna()
    people = part.actions.loc[lacking & (part.actions["time"] >= part.lists["time"].min()), "person"]
    return int(people.isin(part.lists["person"]).sum())


def warnings(names: EventSettings, unpriced: int) -> list[str]:
    if not (names.amount and unpriced):
        return []
    return [f"The money leaves out {counted(unpriced, 'purchase')} for which the store has no amount."]
