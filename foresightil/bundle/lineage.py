"""The steps that made a model, back to the episodes. Each step is named by the hash of what it made."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import compress
from operator import or_
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from foresightil.bundle.records import Part, Record
from foresightil.files import WEIGHTS, hash_value

PARENT = "parent"

Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Mask = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]
"""A set of episodes in hexadecimal: bit n is the lineage's n-th. Lists of ids would take 80 times the room."""
MASKS = ("trained_on", "validated_on")


class Step(Part):
    stage: str = Field(pattern=r"^\w+$")
    inputs: dict[str, Hash] = {}
    parent: Hash | None = None
    """The step that a warm start went on from."""
    trained_on: Mask = "0"
    validated_on: Mask = "0"
    settings: dict[str, Any] = {}
    backbone: dict[str, str | None] | None = None
    """For `features`: its Hub id, commit and SHA-256."""
    code: str | None = None
    libraries: dict[str, str] = {}
    hardware: str | None = None
    metrics: dict[str, int | float] = {}
    files: dict[str, str] = {}
    """For a folder under `data/models`, each file's hash."""

    @property
    def weights(self) -> str | None:
        return hash_value(self.specialists) if self.specialists else self.files.get(WEIGHTS)

    @property
    def specialists(self) -> dict[str, str]:
        """The hash of each one's weights, by its name and in the order of the tasks."""
        found = {name.removesuffix(f"/{WEIGHTS}"): digest for name, digest in sorted(self.files.items())}
        return {name: digest for name, digest in found.items() if self.stage == "policy" and name not in self.files}


class Lineage(Record):
    heads: list[str] = Field(min_length=1)
    """The steps whose outputs lie beside this record."""
    steps: dict[str, Step]
    """Each after all that it was made from."""
    episodes: dict[str, str]
    """By id, the hash of its state and actions alone, which encoding its video again does not change."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        known = set[str]()
        for key, step in self.steps.items():
            if not known.issuperset(_made_from(step)):
                raise ValueError(f"{step.stage} comes before what it was made from")
            known.add(key)
        if not known.issuperset(self.heads):
            raise ValueError("a head is not among the steps")
        return self

    @classmethod
    def joined(cls, parts: Sequence["Lineage"], parent: "Lineage | None" = None) -> "Lineage":
        """A warm start's `parent` brings no episodes of its own: one that it learned from must still be in use."""
        episodes = {key: trace for part in parts for key, trace in part.episodes.items()}
        heads = [head for part in parts for head in part.heads]
        whole = cls.model_construct(heads=heads, steps={}, episodes=dict(sorted(episodes.items())))
        for part in [parent, *parts] if parent else parts:
            same_order = list(part.episodes) == list(whole.episodes)
            for key, step in part.steps.items():
                if key not in whole.steps:
                    masks = {} if same_order else {name: whole.mask(part.ids(step, name)) for name in MASKS}
                    whole.steps[key] = step.model_copy(update=masks)
        return whole

    @cached_property
    def in_use(self) -> list[str]:
        """The steps that the heads were made from, without those that only a warm start's parents lead to."""
        needed = set(self.heads)
        for key, step in reversed(self.steps.items()):
            needed.update(step.inputs.values() if key in needed else ())
        return [key for key in self.steps if key in needed]

    @cached_property
    def current(self) -> dict[str, Step]:
        return {self.steps[key].stage: self.steps[key] for key in self.in_use}

    @property
    def cross_validated(self) -> bool:
        return any(name.startswith("fold-") for name in self.current["world_model"].files)

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for step in self.current.values() for key, value in step.settings.items()}

    @cached_property
    def routes(self) -> dict[str, dict[str, int]]:
        """For each stage in use, the episodes that reached it through each other model."""
        learned: dict[str, int] = {}
        routes: dict[str, dict[str, int]] = {}
        for key, step in self.steps.items():
            own = {PARENT: learned[step.parent]} if step.parent else {}
            for source in step.inputs.values():
                stage = self.steps[source].stage
                # Latents are only how the encoder's influence travels.
                own |= routes[source] if stage == "latents" else {stage: learned[source]}
            routes[key] = {name: mask for name, mask in own.items() if mask}
            learned[key] = union([int(step.trained_on, 16), *own.values()])
        return {self.steps[key].stage: routes[key] for key in self.in_use if self.steps[key].stage != "latents"}

    def mask(self, ids: Collection[str]) -> str:
        wanted = set(ids)
        return format(int("0" + "".join("01"[key in wanted] for key in reversed(self.episodes)), 2), "x")

    def bits(self, mask: int) -> str:
        """A 0 or a 1 for each episode."""
        return format(mask, f"0{len(self.episodes)}b")[::-1][: len(self.episodes)]

    def ids(self, step: Step, name: str) -> list[str]:
        """The episodes in one of a step's `MASKS`."""
        return list(compress(self.episodes, map(int, self.bits(int(getattr(step, name), 16)))))


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def _made_from(step: Step) -> Iterator[str]:
    yield from step.inputs.values()
    if step.parent:
        yield step.parent
