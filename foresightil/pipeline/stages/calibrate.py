from foresightil.bundle.checkpoint import METRICS, RECORD
from foresightil.bundle.layout import CALIBRATION
from foresightil.bundle.parts import Calibration, Lookahead
from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import closed_loop
from foresightil.files import read_json, write_json
from foresightil.models.encoder import Encoder
from foresightil.models.uncertainty import Uncertainty
from foresightil.models.value import Value
from foresightil.models.world_model import WorldModel
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.sim import simulator_libraries
from foresightil.training.calibration import calibrate_in_closed_loop, calibrate_on_held_out
from foresightil.training.evidence import default_mode
from foresightil.training.splits import splits, unseen


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings
    policy, value = work.policy(), work.load(Value, "value")

    def lookahead(folder: str = ".") -> Lookahead:
        return Lookahead(
            work.load(WorldModel, "world_model", folder), value, work.load(Uncertainty, "uncertainty", folder)
        )

    # The episodes of the held-out checks that pick the mode, and of the read-out that gives the scores.
    judges = (read_json(stage.input(f"models/{name}") / RECORD) for name in ("world_model", "value", "uncertainty"))
    calibrated_on = [episode for record in judges for episode in record["validated_on"]]
    if settings.simulator:
        stage.libraries = simulator_libraries(settings.simulator)
        decider = Decider(work.load(Encoder, "encoder"), policy, lookahead(), planner=settings.planner)
        with closed_loop(settings.simulator, stage.resources.simulators) as loop:
            curve, metrics = calibrate_in_closed_loop(loop, decider, settings.gate, settings.seed)
    else:
        data = work.trajectories("latents", views=1)
        parts = splits(data.episodes)
        curve, metrics = calibrate_on_held_out(data, policy, [(lookahead(split.folder), split) for split in parts])
        calibrated_on += set(unseen(parts)) & {episode.id for episode in data.episodes if episode.role == "expert"}

    world_model_check, value_check = (
        read_json(stage.input(f"models/{name}") / METRICS) for name in ("world_model", "value")
    )
    mode, reason = default_mode(world_model_check, value_check, metrics)
    calibration = Calibration(
        thresholds=curve.thresholds,
        fraction=settings.gate.fraction,
        planner=settings.planner,
        simulator=settings.simulator,
        default_mode=mode,
        reason=reason,
    )
    with work.saving(metrics, validated_on=calibrated_on) as folder:
        write_json(folder / CALIBRATION, calibration.model_dump())
