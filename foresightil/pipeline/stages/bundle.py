from collections import Counter

from foresightil.bundle.goals import GOALS, NamedGoal, NamedGoals
from foresightil.bundle.layout import (
    CALIBRATION,
    DEFAULT_POLICY,
    EPISODES,
    LINEAGE,
    OPTIONAL_MODELS,
    POLICIES,
    SHARED_MODELS,
    listed,
    write_files,
)
from foresightil.errors import DamagedError, SettingsError
from foresightil.files import CONFIG, WEIGHTS, replacing_folder
from foresightil.pipeline.history import History
from foresightil.pipeline.stage import Stage
from foresightil.pipeline.tracing import gather
from foresightil.store.latents import LatentFile

STAGES = ("encoder", "policy", "world_model", "value", "uncertainty", "outcome", "benefit", "calibrate")


def run(stage: Stage) -> None:
    lineage, inventory = gather(stage, [f"models/{name}" for name in STAGES])
    name, count = Counter(lineage.steps[key].stage for key in lineage.in_use).most_common(1)[0]
    if count > 1:
        raise DamagedError(f"The models were made from different runs of {name}. `foresightil run` mends that.")
    models = stage.workspace.data / "models"
    folders = {name: models / name for name in SHARED_MODELS}
    folders |= {name: models / name for name in OPTIONAL_MODELS if (models / name / WEIGHTS).exists()}
    for file in (models / "policy").rglob(WEIGHTS):
        folders[f"{POLICIES}/{DEFAULT_POLICY if file.parent == models / 'policy' else file.parent.name}"] = file.parent
    parts = {
        f"{to}/{name}": (folder / name).read_bytes() for to, folder in folders.items() for name in (CONFIG, WEIGHTS)
    }
    parts[CALIBRATION] = (models / "calibrate" / CALIBRATION).read_bytes()
    parts[GOALS] = NamedGoals.dump_json(_named_goals(stage))
    history, target = History(stage.workspace), stage.output("bundle")
    history.keep_bundle(target)  # one that came through `dvc pull` is not there yet
    with replacing_folder(target) as draft:
        write_files(draft, listed(parts | {LINEAGE: lineage.encoded(), EPISODES: inventory.encoded()}))
    history.keep_bundle(target)


def _named_goals(stage: Stage) -> dict[str, NamedGoal]:
    goals, latents = {}, LatentFile(stage.input("latents"))
    for name, place in sorted(stage.settings.named_goals.items()):
        episode, frame = place.split(":")
        if (latent := latents.frame(episode, int(frame))) is None:
            raise SettingsError(
                f"The goal {name!r} is {place}, which is not a frame of an episode in use. "
                "Include that episode again, or use `foresightil goal remove`."
            )
        goals[name] = NamedGoal(place=place, latent=latent.tolist())
    return goals
