"""Every setting in `params.yaml`, with its default, its range and the comment that the file shows."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from foresightil.errors import SettingsError

Steps = Annotated[int, Field(ge=1, le=10_000_000, description="optimiser steps")]
Batch = Annotated[int, Field(ge=2, le=65_536)]
Rate = Annotated[float, Field(gt=0)]
Width = Annotated[int, Field(ge=4, le=4096)]
Depth = Annotated[int, Field(ge=1, le=32, description="residual blocks")]
Episodes = Annotated[int, Field(ge=2, le=100_000)]
Seconds = Annotated[float, Field(gt=0, le=60)]
Frame = Annotated[str, Field(pattern=r"^[0-9a-f]+:\d+$")]
Weight = Annotated[float, Field(ge=0)]
PolicyKind = Literal["flow", "diffusion", "vqbet"]
Sampler = Literal["ddpm", "ddim"]
Signal = Literal["benefit", "error", "random"]
NOISE_LEVELS = 100
"""That a diffusion policy is trained on."""
CELLS = {"resnet": 8, "dinov2": 14}
"""For each kind of backbone, the pixels per side of one cell of its grid."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class KeyMapping(Section):
    cameras: list[str] | None = Field(None, description="arrays to use as cameras; null: all, []: none")
    state: list[str] | None = Field(None, description="arrays or slices such as state[0:2], joined in order")
    action: list[str] | None = None
    fps: float | None = Field(None, gt=0, le=1000, description="for sources that record no rate")
    colours: Literal["as-saved", "swapped"] | None = Field(None, description="for JPEGs that record no colour order")


class DatasetSettings(Section):
    fps: float | None = Field(None, gt=0, le=1000, description="every source is resampled to it; null: the first's")
    crf: int | None = Field(None, ge=0, le=51, description="H.264 quality, lower is better; null: by frame size")
    held_out: float = Field(0.07, ge=0, le=0.5, description="share of episodes that no model trains on")


class BackboneSettings(Section):
    kind: Literal["resnet", "dinov2"] = Field("resnet", description="resnet: keypoints; dinov2: patches, transformers")
    weights: str = Field("timm/resnet18.a1_in1k", description="Hub id or folder: timm's ResNet, transformers' DINOv2")
    revision: str | None = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
    stages: int = Field(0, ge=0, le=2, description="ResNet stages to run after its stem")
    size: int = Field(96, ge=28, le=448, description="frames are resized to this square")

    @model_validator(mode="after")
    def _whole_cells(self) -> Self:
        if self.size % (cell := CELLS[self.kind]):
            raise ValueError(f"size ({self.size}) must be a multiple of {cell} for a {self.kind}")
        return self


class BackboneOrigin(Section):
    """The weights that `BackboneSettings` led to. A folder has no id or revision: its path stays on its machine."""

    weights: str | None
    revision: str | None
    sha256: str


class FeatureSettings(Section):
    backbone: BackboneSettings = BackboneSettings()
    every: Seconds = Field(0.2, description="seconds between encoded frames; keypoints between are interpolated")
    views: int = Field(3, ge=2, le=8, description="the frame as it is, and shifted copies")
    relight: float = Field(0.0, ge=0, le=1, description="how far the copies' brightness and tint vary")


class Timing(Section):
    chunk: Seconds = Field(1.6, description="seconds of actions that the policy predicts")
    execute: Seconds = Field(0.8, description="seconds of them that run before the next decision")
    stride: Seconds = Field(0.8, description="seconds that one world model step covers")
    context: int = Field(2, ge=1, le=8, description="frames that the models see, one stride apart")

    @model_validator(mode="after")
    def _strides_fit(self) -> Self:
        if self.stride > self.chunk:
            raise ValueError(f"stride ({self.stride}) cannot be longer than chunk ({self.chunk})")
        if abs(self.stride - self.decisions_per_stride * self.execute) > 1e-9:
            raise ValueError(f"stride ({self.stride}) must be a whole multiple of execute ({self.execute})")
        return self

    @property
    def decisions_per_stride(self) -> int:
        return round(self.stride / self.execute)


class Training(Section):
    steps: Steps
    batch: Batch = 256
    learning_rate: Rate = 3e-3
    weight_decay: Weight = 0.01


class EncoderSettings(Training):
    steps: Steps = 3500
    batch: Batch = 64
    keypoints: int = Field(32, ge=1, le=256, description="per camera")
    width: Width = 32
    redraw: Literal["whole", "spots"] = Field("whole", description="spots keeps keypoints on objects, off the robot")
    contacts: bool = Field(False, description="adds each keypoint's offset from the robot, for small objects")
    stillness: Weight = Field(0.0, description="weight of keeping keypoints still while their objects rest")
    directions: int = Field(10, ge=1, le=512, description="with stillness, the steadiest that are kept, per camera")
    channels: int = Field(64, ge=1, le=1024, description="kept of each DINOv2 patch, for which nothing is trained")


class PolicySettings(Training):
    kind: PolicyKind = Field("flow", description="flow, diffusion or vqbet")
    steps: Steps = 10_000
    weight_decay: Weight = 0.4
    width: Width = 192
    depth: Depth = 3
    components: int = Field(48, ge=1, le=4096, description="of a chunk's principal components, the most that are kept")
    noise: Weight = Field(0.07, description="added to the visual latent in training")
    history_noise: Weight = Field(0.5, description="added to earlier context frames, so that it cannot lean on them")
    distill_steps: int = Field(1200, ge=1, le=10_000_000, description="optimiser steps for the flow map")
    flow_steps: int = Field(1, ge=1, le=100, description="1 distils the flow into a flow map; more keep it as it is")
    hindsight: float = Field(0.5, ge=0, le=1, description="with goals=per_episode, the share that are midway frames")
    aim: Weight = Field(0.0, description="above 0, it aims at the exact goal from within this share of the scene")
    specialists: bool = Field(False, description="one policy for each task, fused by the planner")
    temperature: float = Field(0.6, ge=0, le=2, description="of the policy's proposal")
    sampler: Sampler = Field("ddim", description="for diffusion: ddim, or ddpm, which adds noise at every step")
    sampler_steps: int = Field(10, ge=1, le=NOISE_LEVELS, description="for diffusion: network evaluations per chunk")
    codes: int = Field(16, ge=2, le=64, description="for vqbet: in each of its two codebooks")
    quantiser_steps: int = Field(1000, ge=1, le=10_000_000, description="for vqbet: optimiser steps for the codebooks")


class RolloutSettings(Section):
    episodes: int = Field(200, ge=0, le=100_000)
    noise: Weight = Field(0.05, description="added to the actions, as a share of their spread")


class PracticeSettings(RolloutSettings):
    episodes: int = Field(0, ge=0, le=100_000)
    noise: Weight = Field(0.03, description="added to the actions, as a share of their spread")


class WorldModelSettings(Training):
    steps: Steps = 3500
    learning_rate: Rate = 6e-3
    weight_decay: Weight = 0.1
    members: int = Field(3, ge=1, le=16)
    width: Width = 176
    depth: Depth = 2
    rollout_share: float = Field(0.25, ge=0, lt=1, description="of each batch, when there are rollouts")
    unroll: int = Field(1, ge=1, le=16, description="strides that its loss follows its own predictions for")


class ValueSettings(Training):
    steps: Steps = 1500
    learning_rate: Rate = 2e-3
    width: Width = 128
    depth: Depth = 2
    discount: float = Field(0.85, gt=0, lt=1, description="per stride")
    straightening: Weight = 0.1


class OutcomeSettings(Training):
    steps: Steps = 1200
    weight_decay: Weight = 0.1
    width: Width = 64
    depth: Depth = 2
    discount: float = Field(0.93, gt=0, lt=1, description="of a success, per stride before it")


class UncertaintySettings(Training):
    steps: Steps = 400
    width: Width = 64


class BenefitSettings(Training):
    steps: Steps = 300
    weight_decay: Weight = 0.3
    width: Width = 32
    searches: int = Field(2000, ge=1, le=10_000_000, description="that are imagined, to learn from")


class PlannerSettings(Section):
    candidates: int = Field(64, ge=1, le=4096)
    horizon: int = Field(5, ge=1, le=64, description="in chunks")
    temperature: float = Field(1.0, ge=0, le=2, description="of the candidates other than the policy's proposal")
    pessimism: Weight = Field(2.0, description="weight of the world models' disagreement against the value")
    arrival: Weight = Field(6.0, description="with policy.aim, the weight of being at the exact goal")
    success: Weight = Field(4.0, description="weight of what was learned from outcomes, if anything was")
    impatience: Weight = Field(0.0, description="weight of leaving places where the episode has lingered")
    persistence: float = Field(0.0, ge=0, le=1, description="share of a candidate's noise that all its chunks have")
    follow: bool = Field(False, description="the policy goes on with the last plan until the next is made")
    rank_by: Literal["sum", "terminal"] = Field("sum", description="the value at every imagined state, or the last")


class GateSettings(Section):
    fraction: float = Field(0.3, ge=0, le=1, description="p, the share of decisions that plan")
    signal: Signal = Field("benefit", description="benefit of a search, error of the world model, or random")
    accumulate: bool = Field(False, description="add the signal up from one plan to the next; suits planner.follow")
    episodes: Episodes = Field(200, description="per closed-loop calibration round")


class ControlOptions(Section):
    fraction: float = Field(ge=0, le=1)
    deadline: float | None = Field(None, ge=0, le=10)
    threads: int = Field(ge=1, le=256)


class EvaluationSettings(Section):
    episodes: Episodes = 100
    seed: int = Field(0, ge=0, description="picks the starts")
    fractions: list[Annotated[float, Field(gt=0, lt=1)]] = Field([], max_length=9, description="more p for the report")


class DecoderSettings(Training):
    steps: Steps = 1500
    batch: Batch = 64
    learning_rate: Rate = 0.02
    width: Width = 128
    blobs: int = Field(16, ge=1, le=1024, description="that draw what moves, per camera")
    frames: int = Field(3000, ge=1, le=1_000_000, description="the most that it learns from")


class Resources(Section):
    memory_gb: float = Field(2.0, gt=0, description="training data beyond this is read from disk as it is needed")
    simulators: int | None = Field(None, ge=1, le=1024, description="processes; null: one a core, as memory allows")
    checkpoint_seconds: float = Field(30.0, ge=0, description="the most training that a stopped run loses")


class Settings(Section):
    recipe: str = Field("robot", description="what this workspace was made from")
    seed: int = Field(0, ge=0)
    simulator: str | None = Field(None, description="null trains as for a real robot")
    goals: Literal["per_task", "per_episode"] = Field("per_task", description="per_episode: each has its own goal")
    named_goals: dict[str, Frame] = Field({}, max_length=1000, description="from `goal add`, as NAME: EPISODE:FRAME")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda or mps")
    threads: int = Field(2, ge=1, le=256, description="for training; results depend on it in their last digits")
    store: str = Field("data/store", min_length=1, description="converted episodes, features and past models")
    resources: Resources = Field(Resources(), description="no result depends on these")
    source: KeyMapping = Field(KeyMapping(), description="what `add` assumes where no option says otherwise")
    dataset: DatasetSettings = DatasetSettings()
    features: FeatureSettings = FeatureSettings()
    timing: Timing = Timing()
    encoder: EncoderSettings = EncoderSettings()
    policy: PolicySettings = PolicySettings()
    rollouts: RolloutSettings = RolloutSettings()
    world_model: WorldModelSettings = WorldModelSettings()
    value: ValueSettings = ValueSettings()
    uncertainty: UncertaintySettings = UncertaintySettings()
    planner: PlannerSettings = PlannerSettings()
    practice: PracticeSettings = Field(PracticeSettings(), description="planned episodes in the simulator")
    outcome: OutcomeSettings = Field(OutcomeSettings(), description="learns from episodes that have a success flag")
    benefit: BenefitSettings = Field(BenefitSettings(), description="learns where a search beats the proposal")
    gate: GateSettings = GateSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    decoder: DecoderSettings = Field(DecoderSettings(), description="draws latents for the report")


def validate[T: BaseModel](model: type[T], values: Any, where: str) -> T:
    """`values` as a `model`, or one error that names every key at fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = "\n".join(f"  {_describe(model, fault)}" for fault in error.errors())
        raise SettingsError(f"Cannot use {where}:\n{faults}") from None


def _describe(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"])) or "the file"
    match fault["type"]:
        case "extra_forbidden" | "invalid_key":
            close = difflib.get_close_matches(key, _keys(model), n=1)
            return f"{key} is not a setting." + (f" Did you mean {close[0]}?" if close else "")
        case "value_error":
            return f"{key}: {fault['ctx']['error']}."
        case "model_type":
            return f"{key} should hold `key: value` lines, but is {fault['input']!r}."
        case "missing":
            return f"{key} is missing."
    return f"{key} {fault['msg'].removeprefix('Input ')}, but is {fault['input']!r}."


def _keys(model: type[BaseModel]) -> list[str]:
    keys = list(model.model_fields)
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys += [f"{name}.{key}" for key in _keys(type(field.default))]
    return keys
