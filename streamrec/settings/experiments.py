"""`[experiments.NAME]`: a shelf's users in arms, each of which sees the shelf in another form."""

import json
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from streamrec.arguments import flag, one_of, positive
from streamrec.errors import RequestError, suggest
from streamrec.settings.shelves import as_json, check_against, read_shelf

MOST_ARMS = 16
_ROUNDING = 0.011  # so that thirds may be written 0.33
_OWN_KEYS = ("share", "holdout")


class Arm(NamedTuple):
    name: str
    share: float
    shelf: dict[str, Any] | None  # as `[shelves]` would have it; None for a holdout


class Experiment:
    """An experiment with its arms spelled out. Any change to them, or to the shelf, gives another `key`."""

    def __init__(self, name: str, shelf: str, arms: list[Arm]) -> None:
        self.name, self.shelf, self.arms = name, shelf, arms

    @classmethod
    def from_text(cls, text: str) -> "Experiment":
        name, shelf, arms = json.loads(text)
        return cls(name, shelf, list(map(Arm._make, arms)))

    @cached_property
    def text(self) -> str:
        """All of it, as JSON."""
        return json.dumps([self.name, self.shelf, self.arms], sort_keys=True)

    @cached_property
    def key(self) -> str:
        return blake2b(self.text.encode(), digest_size=8).hexdigest()

    def arm_of(self, person: int) -> int:
        """The arm's number for the hash of a user's id. Running experiments depend on its values."""
        digest = blake2b(person.to_bytes(8, "little"), digest_size=8, key=self.key.encode()).digest()
        place = int.from_bytes(digest, "little") / 2**64
        for number, arm in enumerate(self.arms):
            if (place := place - arm.share) < 0:
                return number
        return len(self.arms) - 1


def read_experiments(
    sections: Mapping[str, Mapping[str, Any]], shelves: Mapping[str, Any], columns: tuple[str, ...]
) -> dict[str, Experiment]:
    """The experiments by their shelves' names. `columns` are those that conditions may name."""
    found: dict[str, Experiment] = {}
    for name, section in sections.items():
        try:
            if strays := [key for key in section if key not in ("shelf", "arms")]:
                raise RequestError(strays[0], f"unknown key. {suggest(strays[0], ['shelf', 'arms'])}")
            shelf = one_of("shelf", section.get("shelf"), list(shelves))
            if shelf in found:
                raise RequestError(
                    "shelf", f"the experiment {found[shelf].name!r} has {shelf!r} too. Run one at a time."
                )
            found[shelf] = Experiment(name, shelf, _arms(section.get("arms"), shelves[shelf], columns))
        except RequestError as error:
            raise ValueError(f"experiments.{name}.{error}") from None
    return found


def _arms(tables: Any, shelf: Mapping[str, Any], columns: tuple[str, ...]) -> list[Arm]:
    if not (
        isinstance(tables, dict)
        and 2 <= len(tables) <= MOST_ARMS
        and all(isinstance(table, dict) for table in tables.values())
    ):
        raise RequestError(
            "arms", f"expected 2 to {MOST_ARMS} tables such as arms.control = {{ share = 0.5 }}."
        )
    arms = []
    for (name, table), share in zip(tables.items(), _shares(tables)):
        try:
            arms.append(Arm(name, share, _changed(shelf, table, columns)))
        except RequestError as error:
            raise RequestError(f"arms.{name}.{error.field}", error.problem) from None
    return arms


def _shares(tables: Mapping[str, Mapping[str, Any]]) -> list[float]:
    """The arms that name no share divide what the others leave."""
    given = {
        name: positive(f"arms.{name}.share", table["share"])
        for name, table in tables.items()
        if "share" in table
    }
    total, others = sum(given.values()), len(tables) - len(given)
    if others and total >= 1:
        raise RequestError("arms", "the shares leave nothing for the arms without one. Lower them.")
    if not others and abs(total - 1) > _ROUNDING:
        raise RequestError("arms", f"the shares add up to {total:g}. Make them add up to 1.")
    shares = [given.get(name) or (1 - total) / others for name in tables]
    return [round(share / sum(shares), 9) for share in shares]


def _changed(
    shelf: Mapping[str, Any], arm: Mapping[str, Any], columns: tuple[str, ...]
) -> dict[str, Any] | None:
    """The shelf with an arm's changes. Another kind keeps those of its arguments that it can use."""
    changes = {key: value for key, value in arm.items() if key not in _OWN_KEYS}
    if flag("holdout", arm.get("holdout", False)):
        if changes:
            raise RequestError(next(iter(changes)), "a holdout shows nothing. Remove the key.")
        return None
    request, _ = read_shelf({"kind": changes.get("kind", shelf.get("kind", "recommend"))})
    changed = {key: value for key, value in shelf.items() if key in request.parameters} | changes
    check_against(changed := changed | {"kind": request.name}, columns)
    return changed


ExperimentSection = Annotated[dict[str, Any], AfterValidator(as_json)]
