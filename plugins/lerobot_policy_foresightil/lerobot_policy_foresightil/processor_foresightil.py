"""What stands between LeRobot and the policy: names and order. The bundle does its own normalising."""

from dataclasses import dataclass
from typing import Any

from lerobot.configs import PipelineFeatureType, PolicyFeature
from lerobot.processor import (
    AddBatchDimensionProcessorStep,
    ObservationProcessorStep,
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
    make_policy_processor_pipelines,
)

from foresightil.spec import STATE
from lerobot_policy_foresightil.configuration_foresightil import ForesightILConfig
from lerobot_policy_foresightil.robot_fit import robot_being_set_up, state_columns

type Features = dict[PipelineFeatureType, dict[str, PolicyFeature]]


@dataclass
class PickState(ObservationProcessorStep):
    columns: list[int]

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return observation | {STATE: observation[STATE][..., self.columns]}

    def transform_features(self, features: Features) -> Features:
        seen = features[PipelineFeatureType.OBSERVATION]
        picked = PolicyFeature(seen[STATE].type, (len(self.columns),))
        return features | {PipelineFeatureType.OBSERVATION: seen | {STATE: picked}}


def make_foresightil_pre_post_processors(
    config: ForesightILConfig, preprocessor_overrides: dict[str, Any] | None = None, **_: Any
) -> tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]:
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    steps = [RenameObservationsProcessorStep(**renaming), AddBatchDimensionProcessorStep()]
    if (robot := robot_being_set_up()) and (columns := state_columns(config, robot)):
        steps.append(PickState(columns))
    return make_policy_processor_pipelines(steps, [])


# With this name defined, LeRobot looks for no processor files in the bundle.
make_foresightil_pre_post_processors_from_pretrained = make_foresightil_pre_post_processors
