"""The planner as the stages after the world model and the value see it."""

from foresightil.bundle.parts import Lookahead
from foresightil.control.decider import Decider
from foresightil.files import WEIGHTS
from foresightil.models.encoder import Encoder
from foresightil.models.outcome import Outcome
from foresightil.models.value import Value
from foresightil.models.world_model import WorldModel
from foresightil.pipeline.model_stage import ModelStage


def planning_decider(work: ModelStage, outcome: bool) -> Decider:
    """With `outcome`, it uses what was learned from outcomes, if anything was."""
    learned = outcome and (work.stage.input("models/outcome") / WEIGHTS).exists()
    lookahead = Lookahead(
        work.load(WorldModel, "world_model"),
        work.load(Value, "value"),
        outcome=work.load(Outcome, "outcome") if learned else None,
    )
    return Decider(work.load(Encoder, "encoder"), work.policy(), lookahead, "plan", work.stage.settings.planner)
