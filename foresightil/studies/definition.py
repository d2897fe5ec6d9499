"""What a study's file says."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from foresightil.errors import SettingsError
from foresightil.params_file import TEMPLATES, merged, read_yaml, simulator_name
from foresightil.settings import RolloutSettings, Section, Settings, validate
from foresightil.spec import Mode
from foresightil.studies.parts import PARTS

BUILT_IN = TEMPLATES / "pipelines" / "studies"
FIXED = ("recipe", "seed", "store", "source", "dataset", "features", "evaluation")
"""A study shares the workspace's episodes and features, and picks the seeds and the starts itself."""

type Changes = dict[str, Any]
"""Of settings, nested as in `params.yaml`."""


class Variant(Section):
    settings: Changes = Field(default_factory=dict)
    mode: Mode = "plan"
    parts: list[str] = Field(default_factory=list)
    """Each takes the place of one of the controller's models."""
    tested_in: str | None = None
    """Another simulator than the workspace's."""
    as_in_workspace: bool = False
    """Whether it is spared the study's own settings, and the authors' planner."""
    authors: float | None = None

    @model_validator(mode="after")
    def _parts_exist(self) -> Self:
        if unknown := [part for part in self.parts if part not in PARTS]:
            raise ValueError(f"there is no part {unknown[0]!r}; choose {', '.join(PARTS)}")
        if unused := [part for part in self.parts if PARTS[part].mode != self.mode]:
            raise ValueError(f"the part {unused[0]} needs `mode: {PARTS[unused[0]].mode}`")
        return self


class Study(Section):
    title: str
    variants: dict[str, Variant] = Field(min_length=1, max_length=200)
    settings: Changes = Field(default_factory=dict)
    authors_planner: bool = False
    keeps_timing: bool = False
    """Whether the authors' planner decides as often as the workspace's does, and so reads the same latents."""
    seeds: int = Field(3, ge=1, le=100)
    episodes: int = Field(100, ge=0, le=100_000)
    figure: str = "score"
    """The one that is drawn and compared."""
    metrics: list[Annotated[str, Field(pattern=r"^\w+\.\w+$")]] = Field(default_factory=list)
    """Of stages, as STAGE.METRIC."""
    timed: bool = False
    authors_task: str = "Push-T"
    """That of the variants' `authors` figures, which need not be the workspace's."""

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if self.episodes == 1 or not (self.episodes or self.figure in self.metrics):
            raise ValueError("it needs at least 2 episodes, or none and one of its metrics as the figure")
        return self

    def settings_of(self, name: str, base: Settings, number: int) -> Settings:
        """A variant's, for the seed of that number. The first is the workspace's, so that its models are reused."""
        variant = self.variants[name]
        layers = [variant.settings] if variant.as_in_workspace else [self.settings, variant.settings]
        if fixed := [key for layer in layers for key in layer if key in FIXED]:
            raise SettingsError(f"A study cannot change {fixed[0]}. Set it in params.yaml, for all its variants.")
        if self.authors_planner and not variant.as_in_workspace:
            # It learns from the policy's rollouts, even if the workspace does not.
            play = {"episodes": base.rollouts.episodes or RolloutSettings().episodes}
            layers = [
                {"simulator": simulator_name(base), "rollouts": play},
                read_yaml(BUILT_IN / "base/authors-planner.yaml"),
                {"timing": base.timing.model_dump()} if self.keeps_timing else {},
                *layers,
            ]
        values = base.model_dump() | {"seed": base.seed + number}
        for layer in layers:
            values = merged(values, layer)
        return validate(Settings, values, f"the variant {name!r}")


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def read_study(name: str, **options: int | None) -> Study:
    """`name` is that of one of ours, or a file. `options` that are not None replace what it says."""
    if not (path := built_in().get(name, Path(name))).is_file():
        raise SettingsError(f"There is no study {name!r}. Choose {', '.join(built_in())}, or name a YAML file.")
    if isinstance(values := read_yaml(path), dict):
        values |= {key: value for key, value in options.items() if value is not None}
        if isinstance(variants := values.get("variants"), dict):  # YAML reads `32:` as a number, and `ours:` as null
            values["variants"] = {str(key): variant or {} for key, variant in variants.items()}
    return validate(Study, values, path.name)
