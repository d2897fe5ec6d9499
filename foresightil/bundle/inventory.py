"""The episodes of a lineage, and their sources: enough to find each again and to use it in the same way."""

from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import Field, model_validator

from foresightil.bundle.records import HubCommit, Part, Record

Label = Annotated[str, Field(pattern=r"^[^./\\\x00][^/\\\x00]{0,199}$")]


class EpisodeEntry(TypedDict):
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    """A hash of it as it was recorded."""
    hash: str
    """Of the converted values and videos, which are what training read."""
    source: str
    role: Literal["expert", "play"]
    task: str
    split: Literal["train", "held_out"]
    frames: int
    timing: Annotated[str, Field(pattern=r"^[0-9a-f]{0,16}$")]
    moving: tuple[int, int] | None
    operator: list[tuple[int, int]] | None
    seen: NotRequired[list[tuple[int, int]]]
    succeeded: NotRequired[bool]


class SourceEntry(Part):
    kind: str
    scripted: bool
    hub: HubCommit | None
    mapping: dict[str, Any]


class Inventory(Record):
    recipe: str
    robot: dict[str, Any]
    sources: dict[Label, SourceEntry]
    episodes: list[EpisodeEntry]

    @model_validator(mode="after")
    def _sources_are_listed(self) -> Self:
        if not self.sources.keys() >= {episode["source"] for episode in self.episodes}:
            raise ValueError("an episode's source is not listed")
        return self
