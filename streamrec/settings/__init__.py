"""The settings file, checked before any work starts."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from streamrec.errors import RequestError, SettingsError
from streamrec.settings.addresses import absolute
from streamrec.settings.experiments import Experiment, ExperimentSection, read_experiments
from streamrec.settings.forest import ForestSettings
from streamrec.settings.inputs import EventSettings, ItemSettings, UserSettings
from streamrec.settings.kafka import KafkaSettings
from streamrec.settings.queries import located, named_files
from streamrec.settings.ranker import RankerSettings
from streamrec.settings.retention import RetentionSettings
from streamrec.settings.search import SearchSettings
from streamrec.settings.section import Section
from streamrec.settings.shelves import Shelf, check_against
from streamrec.settings.watch import WatchSettings

Location = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda at: os.fspath(at) if isinstance(at, os.PathLike) else at)
]


class Settings(Section):
    """Everything that a store is built from. `read_settings` makes its paths absolute.

    Parameters
    ----------
    store
        The store's folder, or its `s3://` address.
    events, items, users
        Where the log, the catalogue and the user table are, and which column holds what.
    ranker, forest, search
        How lists are learned, re-ranked and found. The defaults are meant for every log.
    shelves
        Lists by name, for `page`: each has a `kind`, and any arguments of that method.
    experiments
        By name: a `shelf`, and the `arms` in which its users see it differently.
    watch, kafka
        How often `watch` looks and commits, and the topics that it reads.
    retention
        Which earlier versions the store keeps.

    Examples
    --------
    >>> settings = Settings(store="shop.store", events={"user": "customer", "item": "sku", "time": "day"})
    >>> settings.events.item, settings.ranker.bits
    ('sku', 22)
    """

    store: Location
    events: EventSettings
    items: ItemSettings = ItemSettings()
    users: UserSettings = UserSettings()
    ranker: RankerSettings = RankerSettings()
    forest: ForestSettings = ForestSettings()
    search: SearchSettings = SearchSettings()
    shelves: dict[str, Shelf] = Field(default_factory=dict)
    experiments: dict[str, ExperimentSection] = Field(default_factory=dict)
    watch: WatchSettings = WatchSettings()
    retention: RetentionSettings = RetentionSettings()
    kafka: KafkaSettings | None = None

    @model_validator(mode="after")
    def _shelves_suit_the_items(self) -> Self:
        for name, shelf in self.shelves.items():
            try:
                check_against(shelf, self.items.rule_columns)
            except RequestError as error:
                raise ValueError(f"shelves.{name}: {error}") from None
        self.experiments_by_shelf()
        return self

    def experiments_by_shelf(self) -> dict[str, Experiment]:
        """The experiments with their arms spelled out, by the names of their shelves."""
        return read_experiments(self.experiments, self.shelves, self.items.rule_columns)

    def shelving(self) -> str:
        """The sections that a running job follows, as JSON: `shelves` and `experiments`."""
        return json.dumps({"shelves": self.shelves, "experiments": self.experiments})


SettingsSource = Settings | Mapping[str, Any] | str | os.PathLike[str]

_KEYS = {
    name: list(kind.model_fields)
    for name, field in Settings.model_fields.items()
    for kind in get_args(field.annotation) or [field.annotation]
    if isinstance(kind, type) and issubclass(kind, Section)
}


def read_settings(source: SettingsSource) -> Settings:
    """Check a TOML file or a dict. Relative paths start at the file's folder, or the working folder."""
    if isinstance(source, Settings):
        return _anchored(source, Path.cwd())
    if isinstance(source, Mapping):
        return _anchored(_checked(source, "settings"), Path.cwd())
    if not isinstance(source, str | os.PathLike):
        raise SettingsError(f"Settings are a TOML file's path or a dict, not a {type(source).__name__}.")
    path = Path(source)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(
            f"Cannot read the settings file {path}: {error.strerror}. `streamrec init LOG` writes one."
        ) from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not a TOML settings file in UTF-8: {error}.") from None
    return _anchored(_checked(values, str(path)), path.absolute().parent)


def _checked(values: Mapping[str, Any], origin: str) -> Settings:
    try:
        return Settings.model_validate(dict(values))
    except ValidationError as error:
        problems = dict(map(_problem, reversed(error.errors())))
        sentences = _misplaced(values) or list(problems.values())[::-1]
        raise SettingsError(f"{origin}: {' '.join(sentences)}") from None


def _misplaced(values: Mapping[str, Any]) -> list[str]:
    """A sentence for each key that stands in one place and is known in another."""
    sections = [name for name in _KEYS if isinstance(values.get(name), Mapping)]
    strays = [key for key, value in values.items() if key != "store" and not isinstance(value, Mapping)]
    strays += [key for name in sections for key in values[name] if key not in _KEYS[name]]
    sentences = ["the key 'store' belongs at the top, before any section."] if "store" in strays else []
    for key in strays:
        if homes := [f"[{name}]" for name, keys in _KEYS.items() if key in keys]:
            sentences.append(f"the key {key!r} belongs under {' or '.join(homes)}.")
    return sentences


def _problem(detail: Any) -> tuple[str, str]:
    """The key at fault, and a sentence about it."""
    key = ".".join(map(str, detail["loc"][:2]))
    if detail["type"] == "missing":
        return key, f"{key} is required."
    if detail["type"] == "value_error":
        return key, f"{key}: {detail['ctx']['error']}".removeprefix(": ")
    problem = "expected a list" if detail["type"] == "tuple_type" else detail["msg"]
    if detail["type"] == "model_type":
        problem = f"expected a section, [{key}], with keys among {', '.join(_KEYS[key])}"
    entry = f".{detail['loc'][2]}" if key == "events.weights" and len(detail["loc"]) == 3 else ""
    return key, f"{key}{entry} = {detail['input']!r}: {problem}."


def _anchored(settings: Settings, folder: Path) -> Settings:
    store = settings.store
    changes: dict[str, Any] = {
        "store": store if "://" in store else os.path.normpath(folder / os.path.expanduser(store))
    }
    for name in ("events", "items", "users"):
        section = getattr(settings, name)
        own: dict[str, Any] = {"path": tuple(absolute(path, folder) for path in section.path)}
        if section.query:
            own["folder"] = absolute(section.folder, folder)
        if section.query and not section.path:  # so that whatever looks after a section's files knows these
            names = named_files(section.query)
            own["path"] = tuple(dict.fromkeys(located(file, own["folder"]) for file in names))
        changes[name] = section.model_copy(update=own)
    return settings.model_copy(update=changes)
