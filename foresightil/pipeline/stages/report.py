import torch

from foresightil.bundle.checkpoint import METRICS
from foresightil.bundle.layout import LINEAGE, BundleFiles
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.parts import Bundle
from foresightil.bundle.publication import Results
from foresightil.evaluation.runs import RUNS, Runs
from foresightil.evaluation.trial_series import kept_series
from foresightil.files import WEIGHTS, read_json, write_text
from foresightil.models.decoder import Decoder
from foresightil.pipeline.history import RESULTS
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.report.contents import contents
from foresightil.report.pages import render
from foresightil.report.subject import Subject
from foresightil.store.catalog import read_catalog
from foresightil.store.latents import LatentFile


def run(stage: Stage) -> None:
    work, workspace, settings = ModelStage(stage), stage.workspace, stage.settings
    files, drawing = BundleFiles.open(stage.input("bundle")), stage.input("models/decoder")
    subject = Subject(
        Bundle.load(files, work.device),
        work.load(Decoder, "decoder") if (drawing / WEIGHTS).exists() else None,
        read_catalog(stage.input("catalog.parquet")),
        LatentFile(stage.input("latents")),
        work.episodes,
        settings.goals == "per_episode",
        work.room,
    )
    evaluation = None
    if settings.simulator:
        results, runs = (stage.input("reports/evaluation") / name for name in (RESULTS, RUNS))
        evaluation = Results.parse(results.read_bytes(), str(results)), Runs.parse(runs.read_bytes(), str(runs))
    trials, metrics = kept_series(workspace.trials, files.id), read_json(drawing / METRICS)
    with torch.inference_mode():
        shown = contents(subject, Lineage.of(files, LINEAGE), metrics, evaluation, trials, workspace.data / "raw")
        write_text(workspace.report, render(shown))
