"""The `--policy.*` options, and what LeRobot asks about a bundle before it loads one."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.utils.constants import ACTION, OBS_STATE

from foresightil.errors import SettingsError
from lerobot_policy_foresightil.messages import show_errors_plainly

if TYPE_CHECKING:
    from foresightil.bundle.layout import BundleFiles
    from foresightil.spec import RobotSpec

type Features = dict[str, PolicyFeature]


def refuse_training(*_: object, **__: object) -> NoReturn:
    raise SettingsError(
        "LeRobot can run a ForesightIL bundle, but not train or save one. "
        "Use `foresightil add DATASET` and `foresightil run`, then `foresightil publish`."
    )


@PreTrainedConfig.register_subclass("foresightil")
@dataclass
class ForesightILConfig(PreTrainedConfig):
    # policy, plan or gated. By default, what the bundle's evidence supports.
    mode: str | None = None
    # The share of decisions that a gated controller plans.
    fraction: float | None = None
    # Move the gate's threshold online to keep to that share.
    hold_fraction: bool = False
    # How many candidates a planned decision compares.
    candidates: int | None = None
    # How many chunks ahead it looks.
    horizon: int | None = None
    # Seconds for a decision, after which the policy's proposal is used.
    deadline: float | None = None
    # A folder in which each episode is recorded.
    record: str | None = None
    # Refuse swapped cameras or colours on an episode's first observation.
    check_wiring: bool = True
    # Take images of another size than the recordings'.
    any_size: bool = False
    # One of the bundle's goals, whatever the task's text says.
    task: str | None = None
    # The first episode's noise; each later one adds 1. By default torch's seed, which lerobot-eval's --seed sets.
    seed: int | None = None
    # The robot's names for the bundle's action values, in the bundle's order, with commas between.
    action_names: str = ""
    # The same for the state, if its values are other than the action's.
    state_names: str = ""

    # From the bundle's config.json, all of whose keys LeRobot makes options. Setting it has no effect.
    format: int | None = None
    # Likewise.
    policies: list[str] = field(default_factory=list)
    # Likewise.
    files: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        show_errors_plainly()

    @cached_property
    def bundle(self) -> "BundleFiles":
        """Found at first use, since LeRobot fills in the path only after it has made this object."""
        from foresightil.bundle.finding import find_bundle

        if self.pretrained_path is None:
            raise SettingsError("Name a bundle's folder or Hub id with --policy.path, in place of --policy.type.")
        return find_bundle(str(self.pretrained_path), self.pretrained_revision)

    @cached_property
    def spec(self) -> "RobotSpec":
        from foresightil.bundle.layout import CONFIG
        from foresightil.spec import RobotSpec

        return RobotSpec.model_validate(json.loads(self.bundle.read(f"encoder/{CONFIG}"))["spec"])

    @property
    def action_feature_names(self) -> list[str]:
        """lerobot-rollout puts a robot's joints in this order, if it has these very joints."""
        return _split(self.action_names) or list(self.spec.action_names or ())

    @property
    def state_feature_names(self) -> list[str]:
        spec = self.spec
        if (spec.state_size, spec.state_names) == (spec.action_size, spec.action_names):
            return _split(self.state_names) or self.action_feature_names
        return _split(self.state_names) or list(spec.state_names or ())

    @property
    def input_features(self) -> Features:
        spec = self.spec
        images = {key: PolicyFeature(FeatureType.VISUAL, (3, *size)) for key, size in spec.cameras.items()}
        return images | ({OBS_STATE: PolicyFeature(FeatureType.STATE, (spec.state_size,))} if spec.state_size else {})

    @input_features.setter
    def input_features(self, _: Features) -> None:
        """The bundle alone says what it takes."""

    @property
    def output_features(self) -> Features:
        return {ACTION: PolicyFeature(FeatureType.ACTION, (self.spec.action_size,))}

    @output_features.setter
    def output_features(self, _: Features) -> None:
        """The bundle alone says what it gives."""

    # Only lerobot-train asks for these.
    get_optimizer_preset = get_scheduler_preset = validate_features = refuse_training
    observation_delta_indices = action_delta_indices = reward_delta_indices = property(refuse_training)


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]
