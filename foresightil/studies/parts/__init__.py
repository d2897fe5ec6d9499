"""Models that a study can put in the place of the controller's own. Each is trained when it is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from foresightil.seeds import derive_seed
from foresightil.spec import Mode

if TYPE_CHECKING:
    from foresightil.control.decider import Decider
    from foresightil.pipeline.model_stage import ModelStage


class Part(NamedTuple):
    module: str
    function: str
    mode: Mode = "plan"
    """The one in which it is used."""
    simulates: bool = False
    """Whether it asks the workspace's simulator for the truth."""
    pusht_only: bool = False


_VALUES, _CEILING = "foresightil.studies.parts.values", "foresightil.studies.parts.ceiling"
_HIQL, _LDP = "foresightil.studies.parts.hiql", "foresightil.studies.parts.ldp"
# Named rather than imported, so that listing the studies needs no torch.
PARTS = {
    "latent-mse": Part(_VALUES, "latent_mse"),
    "temporal-regression": Part(_VALUES, "temporal_regression"),
    "metric-temporal-regression": Part(_VALUES, "metric_temporal_regression"),
    "no-value": Part(_VALUES, "no_value"),
    "hiql": Part(_HIQL, "from_demonstrations", "policy"),
    "hiql-with-play": Part(_HIQL, "with_play", "policy"),
    "ldp": Part(_LDP, "from_demonstrations", "policy"),
    "ldp-with-play": Part(_LDP, "with_play", "policy"),
    "gpc-reward": Part("foresightil.studies.parts.gpc", "learned_reward", simulates=True),
    "true-dynamics": Part(_CEILING, "true_dynamics", simulates=True, pusht_only=True),
    "true-coverage": Part(_CEILING, "true_coverage", simulates=True, pusht_only=True),
}


def with_part(name: str, work: ModelStage, decider: Decider) -> Decider:
    import torch

    torch.manual_seed(derive_seed(name, work.stage.settings.seed))
    work.trainer.checkpoints = None  # they are the stage's
    return getattr(import_module(PARTS[name].module), PARTS[name].function)(work, decider)
