from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.progress import console
from foresightil.store.latents import is_rollout
from foresightil.training.outcome import MIN_AUROC, MIN_OF_EACH, train_outcome
from foresightil.training.splits import unseen


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings
    data = work.trajectories("latents", "rollouts", "practice")
    learned = train_outcome(work.trainer, data, work.policy(), settings.outcome, settings.goals == "per_episode")
    metrics = learned.metrics | {"simulator_steps": sum(e.frames - 1 for e in data.episodes if is_rollout(e.id))}
    if learned.parts and not learned.model:
        console.print(
            f"  Outcomes are not used: unseen successes and failures were told apart with an AUROC of "
            f"{metrics['held_out_auroc']:.2f}, under {MIN_AUROC}. More marked episodes may change that."
        )
    elif not learned.model and metrics["successes"] + metrics["failures"]:
        console.print(
            f"  Outcomes are not used: that takes {MIN_OF_EACH} successes and as many failures to train on, and "
            f"there are {metrics['successes']} and {metrics['failures']}, counting those that are held out."
        )
    if left_out := sum(e.succeeded is not None for e in data.episodes) - metrics["successes"] - metrics["failures"]:
        console.print(
            f"  Left out {left_out} of the outcomes: their task has no demonstrations, or their goal is unknown."
        )
    trained_on = learned.parts[0].train if learned.model else ()
    with work.saving(metrics, trained_on, unseen(learned.parts)) as folder:
        if learned.model:
            learned.model.save(folder)
