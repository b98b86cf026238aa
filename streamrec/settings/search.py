"""How a request finds its best items."""

from typing import Annotated, Literal

from pydantic import Field

from streamrec.settings.section import Section


class SearchSettings(Section):
    """`[search]`. `preset = "paper"` is the published search: no seeds, no guide and no early stop."""

    preset: Literal["default", "paper"] = "default"
    budget: Annotated[int, Field(ge=1, strict=True)] = 2000  # for a request that names none
    stop_early: bool = True  # whether such a request stops once its list has settled
    exploration: Annotated[float, Field(ge=0, le=100)] = 0.2  # the λ of UCT
