"""The JSON bodies of the reading endpoints, with their limits. Names are the Python arguments'."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_N = 1_000
MAX_BUDGET = 1_000_000
MAX_ITEMS = 10_000  # to rank or to exclude
MAX_VALUES = 1_000  # context items, and values of one filter
MAX_ATTRIBUTES = 32
MAX_TEXT = 4_096

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Text | int | float
Value = Id | bool
Count = Annotated[int, Field(ge=1, le=MAX_N)]
Ids = Annotated[list[Id], Field(max_length=MAX_ITEMS, fail_fast=True)]
Context = Annotated[list[Id], Field(max_length=MAX_VALUES, fail_fast=True)]
Values = Annotated[list[Value], Field(max_length=MAX_VALUES, fail_fast=True)] | Value
Few = Field(max_length=MAX_ATTRIBUTES)


class Body(BaseModel):
    """A field that is left out, or null, takes the Python argument's default."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that the body stands for."""
        return {name: value for name, value in self.__dict__.items() if value is not None}


class _Visit(Body):
    user: Id | None = Field(None, description="Null or an unknown id is a guest.")
    context: Context | None = Field(None, description="Items just viewed or in the cart, oldest first.")
    features: Annotated[dict[Text, Values | None], Few] | None = Field(None, description="The occasion.")
    at: Id | None = Field(None, description="A time. Default: the latest event's.")
    rerank: bool | None = Field(None, description="False gives the ranker's own scores.")
    explore: bool | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None


class _Filters(Body):
    n: Count | None = 10
    exclude: Ids | None = None
    where: Annotated[dict[Text, Values], Few] | None = Field(None, description="Allowed values by attribute.")
    max_per: Annotated[dict[Text, Count], Few] | None = Field(None, description="Most items with one value.")


class RecommendBody(_Filters, _Visit):
    """Ask for a user's or a guest's list."""

    exclude_seen: bool | None = None
    search: Literal["auto", "exact", "mcts"] | None = None
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] | None = Field(None, description="Items to score.")
    deadline_ms: Annotated[float, Field(gt=0, le=10_000)] | None = None


class RankBody(_Visit):
    """Ask for the order of your own candidates."""

    items: Ids

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"user": self.user}


class SimilarBody(_Filters):
    """Ask for the items that go with one item."""

    item: Id


class ItemList(BaseModel):
    """Items, best first, from one version of the store."""

    items: list[str]
    scores: list[float]
    probabilities: list[float]
    spreads: list[float]
    names: list[str | None]
    guest: bool
    scored: int
    version: int


class Health(BaseModel):
    """How many replicas are ready, and the oldest version that one serves."""

    replicas: int
    version: int | None


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
    field: str | None = None
