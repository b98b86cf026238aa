"""The Kafka topics whose messages are events."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from streamrec.settings.section import Names, Section

Some = Annotated[Names, Field(min_length=1), AfterValidator(lambda names: tuple(dict.fromkeys(names)))]

# That no message is lost or doubled depends on these.
FIXED_OPTIONS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}


class KafkaSettings(Section):
    """`[kafka]`."""

    servers: Some  # host:port
    topic: Some
    name: str = Field("kafka", min_length=1)  # under which the store keeps the offsets
    options: dict[str, str | bool | int | float] = Field(default_factory=dict, repr=False)  # librdkafka's

    @field_validator("options", mode="before")
    @classmethod
    def _dotted(cls, options: Any) -> Any:
        """TOML reads `sasl.username = ...` as a table within a table."""
        if not isinstance(options, dict):
            return options
        flat: dict[str, Any] = {}
        for key, value in options.items():
            inner = cls._dotted(value).items() if isinstance(value, dict) else [("", value)]
            flat |= {f"{key}.{rest}".rstrip("."): each for rest, each in inner}
        return flat

    @field_validator("options")
    @classmethod
    def _not_fixed(cls, options: dict[str, Any]) -> dict[str, Any]:
        for key in FIXED_OPTIONS:
            if key in options:
                raise ValueError(f"{key} cannot be set, because the store keeps the offsets. Remove it.")
        return options
