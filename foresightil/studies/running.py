"""Measure each variant of a study at each seed."""

import gc
import platform
from contextlib import closing
from functools import partial

import numpy as np

from foresightil.bundle.checkpoint import METRICS
from foresightil.control.controller import Controller
from foresightil.control.decider import Decider
from foresightil.errors import SettingsError
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop, planned_fraction
from foresightil.evaluation.comparison import figure
from foresightil.files import hash_value, read_json, write_json
from foresightil.models.encoder import Encoder
from foresightil.params_file import simulator_name
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.fingerprint import module_fingerprint
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.planning import planning_decider
from foresightil.pipeline.preflight import check_settings
from foresightil.pipeline.stage import Stage, library_versions
from foresightil.progress import console
from foresightil.seeds import derive_seed
from foresightil.settings import Settings
from foresightil.sim import simulator_class, simulator_libraries
from foresightil.sim.gym_name import environment_fingerprint, is_gym
from foresightil.spec import RobotSpec
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList
from foresightil.studies.bench import LAST_SHARED, Bench
from foresightil.studies.definition import Study, Variant
from foresightil.studies.parts import PARTS, with_part
from foresightil.studies.summary import MILLISECONDS, PLANNED, Measured
from foresightil.workspace import Workspace

RECOLOURED = ("pusht-goal-recoloured", "pusht-block-recoloured")
READS_ALL = "benefit"
"""A stage that may read every model and every episode that a planner or a part needs."""


def run_study(workspace: Workspace, study: Study) -> tuple[dict[str, list[Measured]], list[str]]:
    """For each variant, what each seed gave; and the stages that had to run."""
    base = workspace.settings
    plans = [(name, study.settings_of(name, base, seed)) for seed in range(study.seeds) for name in study.variants]
    spec = build_catalog(SourceList(workspace)).spec
    for name, settings in plans[: len(study.variants)]:
        _check(workspace, study, study.variants[name], settings, spec)
    if study.authors_planner and not simulator_name(base):
        console.print("There is no simulator, so the only play data is what was recorded.")
    ran = run_pipeline(workspace, LAST_SHARED).ran
    results: dict[str, list[Measured]] = {name: [] for name in study.variants}
    with workspace.locked(), closing(Bench(workspace)) as bench:
        for number, (name, settings) in enumerate(plans, 1):
            console.print(f"{number} of {len(plans)}: {name!r}, seed {settings.seed}")
            variant = study.variants[name]
            made, keys = bench.arrange(settings, _targets(study, variant, settings))
            measured = {metric: [_metric(made, metric)] for metric in study.metrics}
            if study.episodes:
                simulator = _simulator(variant, settings)
                file = bench.folder / "played" / f"{_key(made, keys, study, variant, simulator)}.json"
                if not file.exists():
                    write_json(file, _play(simulator, _decider(made, variant), study, settings))
                measured |= read_json(file)
            results[name].append(measured)
            gc.collect()  # a stage's training data hangs in reference cycles
    return results, ran + bench.ran


def _check(workspace: Workspace, study: Study, variant: Variant, settings: Settings, spec: RobotSpec | None) -> None:
    """So that a mistake is named before hours of training."""
    check_settings(settings, spec)
    for target in _targets(study, variant, settings):
        leading_to(read_graph(workspace), target)
    if not study.episodes:
        return
    simulator = _simulator(variant, settings)
    check_settings(settings.model_copy(update={"simulator": simulator}), spec)
    if study.figure not in (figures := [*simulator_class(simulator).figure_titles, *study.metrics]):
        raise SettingsError(f"The simulator {simulator} has no figure {study.figure!r}. Choose {', '.join(figures)}.")
    if variant.parts and (settings.policy.specialists or settings.features.backbone.kind == "dinov2"):
        raise SettingsError("Parts are small networks for all tasks, so they fit neither specialists nor patches.")
    own = simulator_name(settings)
    if simulator in RECOLOURED and own != "pusht":
        raise SettingsError(f"{simulator} is pusht in other colours, and this workspace's simulator is {own}.")
    if simulator != own and any(PARTS[part].simulates for part in variant.parts):
        raise SettingsError(f"The parts {', '.join(variant.parts)} play only in the workspace's own simulator.")
    if any(PARTS[part].pusht_only for part in variant.parts) and simulator not in ("pusht", "pusht-multi"):
        raise SettingsError(f"The parts {', '.join(variant.parts)} are for pusht and pusht-multi, not {simulator}.")


def _simulator(variant: Variant, settings: Settings) -> str:
    if not (name := variant.tested_in or simulator_name(settings)):
        raise SettingsError("This study runs episodes, and the workspace has no simulator. Set one in params.yaml.")
    return name


def _targets(study: Study, variant: Variant, settings: Settings) -> list[str]:
    planning = ["policy", "world_model", "value", *["outcome"] * (settings.planner.success > 0)]
    needed = {"policy": ["rollouts", "policy"] if variant.parts else ["policy"], "plan": planning, "gated": ["bundle"]}
    return [*(needed[variant.mode] if study.episodes else ()), *(each.partition(".")[0] for each in study.metrics)]


def _metric(made: Workspace, metric: str) -> float:
    stage, _, name = metric.partition(".")
    metrics = read_json(file) if (file := made.data / "models" / stage / METRICS).exists() else {}
    if name not in metrics:
        raise SettingsError(f"The {stage} stage has no metric {name!r}. It has {', '.join(metrics) or 'none'}.")
    return metrics[name]


def _key(made: Workspace, stages: list[str], study: Study, variant: Variant, simulator: str) -> str:
    settings, libraries = made.settings, library_versions(simulator_libraries(simulator))
    code = [
        module_fingerprint(__name__),
        libraries,
        is_gym(simulator) and environment_fingerprint(simulator, made.root),
    ]
    machine = [platform.node(), settings.resources.simulators] if study.timed else None
    planner = None if variant.mode == "policy" else settings.planner.model_dump()
    starts = [simulator, settings.seed, settings.evaluation.seed, study.episodes]
    return hash_value([stages, code, variant.parts, variant.mode, planner, starts, machine])[:16]


def _decider(made: Workspace, variant: Variant) -> Decider:
    if variant.mode == "gated":
        return Controller.from_pretrained(made.data / "bundle", "gated", device=made.settings.device).decider
    work = ModelStage(Stage(made, READS_ALL))
    if variant.mode == "plan":
        decider = planning_decider(work, outcome=made.settings.planner.success > 0)
    else:
        decider = Decider(work.load(Encoder, "encoder"), work.policy())
    for part in variant.parts:
        decider = with_part(part, work, decider)
    return decider


def _play(simulator: str, decider: Decider, study: Study, settings: Settings) -> Measured:
    """Variants share their starts, and each seed has its own."""
    seed = derive_seed("study", settings.seed, settings.evaluation.seed)
    with closed_loop(simulator, settings.resources.simulators) as loop:
        starts = loop.starts(EVALUATE, seed, study.episodes, decider.tasks)
        rollouts = (partial(loop.run, group=1) if study.timed else loop.evaluate)(decider, starts, "episodes")
    measured = {name: figure(rollouts, name).tolist() for name in rollouts[0].figures}
    measured[PLANNED] = [planned_fraction(rollouts)]
    if study.timed:
        measured[MILLISECONDS] = [1000 * float(np.mean([each.seconds for run in rollouts for each in run.decisions]))]
    return measured
