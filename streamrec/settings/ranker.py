"""How the ranker learns."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from streamrec.settings.section import Section

Part = Literal["history", "trends", "followers", "context", "moment", "words", "vectors", "network"]

_PAPER = {"loss": "hinge", "bits": 17, "negatives": 1, "rate": 0.01, "l2": 1e-6}


class RankerSettings(Section):
    """`[ranker]`. `preset = "paper"` is the published model, with its own defaults for the other keys."""

    preset: Literal["default", "paper"] = "default"
    kernel: Literal["collective", "personal", "combined"] = "combined"
    loss: Literal["softmax", "logistic", "hinge"] = "softmax"
    bits: Annotated[int, Field(ge=1, le=30, strict=True)] = 22
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] = 0
    negatives: Annotated[int, Field(ge=1, le=1024, strict=True)] = 32
    rate: Annotated[float, Field(gt=0, le=1)] = 0.06
    l2: Annotated[float, Field(ge=0, le=0.1)] = 0.0
    without: tuple[Part, ...] = ()
    lanes: Literal["auto", "always", "never"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return _PAPER | values if isinstance(values, dict) and values.get("preset") == "paper" else values

    @model_validator(mode="after")
    def _keep_the_paper_as_published(self) -> "RankerSettings":
        if self.preset == "paper" and (self.loss != "hinge" or self.without):
            raise ValueError(
                'preset = "paper" has the hinge loss and no optional parts. Remove loss and without.'
            )
        return self
