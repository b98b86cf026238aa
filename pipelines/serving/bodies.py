"""The JSON bodies of HTTP. Those of the requests follow from `streamrec.requests`."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from streamrec.arguments import MAX_TEXT
from streamrec.requests import REQUESTS, REQUIRED, RequestSpec

Text = Annotated[str, Field(max_length=MAX_TEXT)]


class Body(BaseModel):
    """A field that is left out, or null, takes the Python argument's default."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that the body stands for. Without a user, it is a guest's."""
        return {name: value for name, value in self.__dict__.items() if value is not None or name == "user"}


def body_of(request: RequestSpec) -> Any:
    """The class of a request's body: its arguments, with their limits and their meanings."""
    fields: dict[str, Any] = {}
    for name, parameter in request.parameters.items():
        if parameter.default is REQUIRED and name != "user":
            fields[name] = parameter.json, Field(description=parameter.meaning)
        else:
            default = None if parameter.default is REQUIRED else parameter.default
            fields[name] = parameter.json | None, Field(default, description=parameter.meaning)
    return create_model(f"{request.name.title().replace('_', '')}Body", __base__=Body, **fields)


RecommendBody: Any = body_of(REQUESTS["recommend"])


class ReportBody(Body):
    """The arguments of `streamrec.report`."""

    days: int | None = Field(None, description="How many days the report covers. By default 30.")
    window_days: float | None = Field(
        None, description="For how long after a list a touch or a purchase is credited to it. By default 7."
    )


class Health(BaseModel):
    """How many replicas are ready, and the oldest version that one serves."""

    replicas: int
    version: int | None


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
    field: str | None = None
