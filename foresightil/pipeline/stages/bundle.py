from collections import Counter

from foresightil.bundle.layout import CALIBRATION, EPISODES, LINEAGE, MODEL_FILES, MODEL_FOLDERS, listed, write_files
from foresightil.errors import DamagedError
from foresightil.files import replacing_folder
from foresightil.pipeline.history import History
from foresightil.pipeline.stage import Stage
from foresightil.pipeline.tracing import gather


def run(stage: Stage) -> None:
    lineage, inventory = gather(stage, [f"models/{name}" for name in (*MODEL_FOLDERS, "calibrate")])
    name, count = Counter(lineage.steps[key].stage for key in lineage.in_use).most_common(1)[0]
    if count > 1:
        raise DamagedError(f"The models were made from different runs of {name}. `foresightil run` mends that.")
    places = {**MODEL_FILES, f"calibrate/{CALIBRATION}": CALIBRATION}
    parts = {target: (stage.workspace.data / "models" / source).read_bytes() for source, target in places.items()}
    history, target = History(stage.workspace), stage.output("bundle")
    history.keep_bundle(target)  # one that came through `dvc pull` is not there yet
    with replacing_folder(target) as draft:
        write_files(draft, listed(parts | {LINEAGE: lineage.encoded(), EPISODES: inventory.encoded()}))
    history.keep_bundle(target)
