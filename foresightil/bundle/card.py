"""The cards of a published bundle and of its dataset."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foresightil.bundle.inventory import Inventory
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.markdown import literal, table, updated
from foresightil.bundle.publication import CHECKS, Publication, Results
from foresightil.bundle.trial_results import UNMEASURED, TrialResults, default_mode_reason, measure_planning
from foresightil.files import HASH_SHOWN, WEIGHTS
from foresightil.spec import MODE_TITLES, MODES, STATE, RobotSpec
from foresightil.text import signed_interval

TASKS_SHOWN = 20
SIGNALS = {
    "benefit": "the expected benefit of a search",
    "error": "the world model's expected error",
    "random": "a random number",
}


def model_card(
    last: bytes | None,
    repo: str,
    publication: Publication,
    lineage: Lineage,
    inventory: Inventory,
    calibration: Mapping[str, Any],
) -> bytes:
    dataset = publication.dataset
    paragraphs = [
        f"# {literal(repo.partition('/')[2])}",
        "A ForesightIL controller: an imitation policy proposes action chunks, a latent world model imagines their "
        "outcomes, a goal value picks the best, and a gate decides when that search is worth its time. "
        f"This is version {publication.version}, bundle `{publication.bundle[:HASH_SHOWN]}`.",
        *_use(repo, publication, inventory, calibration, lineage.settings["goals"] == "per_episode"),
        *_robot(inventory),
        *_data(inventory),
        f"Published as the LeRobot dataset {_dataset_link(dataset.repo, dataset.commit)}." if dataset else "",
        *_results(publication.results, publication.trials, lineage),
        *_gate(calibration, lineage.current["calibrate"].metrics),
        *_making(repo, publication.version, lineage),
    ]
    metadata = {"library_name": "foresightil", "pipeline_tag": "robotics", "tags": ["foresightil", "robotics"]}
    if datasets := sorted({each.repo for each in (dataset, *(s.hub for s in inventory.sources.values())) if each}):
        metadata["datasets"] = datasets
    return updated(last, metadata, "\n\n".join(filter(None, paragraphs)))


def dataset_card(last: bytes | None, repo: str, inventory: Inventory) -> bytes:
    paragraphs = [
        f"# {literal(repo.partition('/')[2])}",
        "Robot demonstrations as a LeRobot v3.0 dataset, converted by ForesightIL.",
        f'```python\nfrom lerobot.datasets import LeRobotDataset\n\ndataset = LeRobotDataset("{repo}")\n```',
        *_robot(inventory),
        *_data(inventory),
        "`meta/episodes` gives each episode's `episode_id`, `role` and `split`. Play episodes are not to be imitated.",
    ]
    configs = [{"config_name": "default", "data_files": "data/*/*.parquet"}]
    metadata = {"task_categories": ["robotics"], "tags": ["LeRobot", "foresightil"], "configs": configs}
    return updated(last, metadata, "\n\n".join(paragraphs))


def _use(
    repo: str, publication: Publication, inventory: Inventory, calibration: Mapping[str, Any], own_goals: bool
) -> Iterator[str]:
    version, tasks = publication.version, _tasks(inventory)
    task = f", task={tasks[0]!r}".replace("<", r"\x3c") if len(tasks) > 1 else ""
    yield "## Use"
    yield (
        "```python\nfrom foresightil import Controller\n\n"
        f'controller = Controller.from_pretrained("{repo}", revision="{version}")\n'
        f"controller.reset(seed=0{', goal=goal_observation' if own_goals else task})\n"
        "action = controller.select_action(observation)  # once per control step\n```"
    )
    yield f"Or copy it into a folder with `foresightil pull {repo}@{version}`."
    reason = default_mode_reason(calibration, publication.trials)
    yield f"Its default mode is **{calibration['default_mode']}**: {reason}."


def _robot(inventory: Inventory) -> Iterator[str]:
    spec = RobotSpec.model_validate(inventory.robot)

    def values(size: int, names: tuple[str, ...] | None) -> str:
        return f"{size} values" + (f": {', '.join(map(literal, names))}" if names else "")

    rows = [[literal(key), f"{height} x {width} RGB"] for key, (height, width) in spec.cameras.items()]
    rows += [[literal(STATE), values(spec.state_size, spec.state_names)]] * bool(spec.state_size)
    rows.append(["`action`", values(spec.action_size, spec.action_names)])
    yield "## Robot"
    yield f"It runs at {spec.fps:g} Hz, in the units of its recordings. The recipe is {literal(inventory.recipe)}."
    yield table(["Key", "Holds"], rows)


def _data(inventory: Inventory) -> Iterator[str]:
    episodes, tasks = inventory.episodes, _tasks(inventory)
    frames, held_out = sum(each["frames"] for each in episodes), sum(each["split"] != "train" for each in episodes)
    roles = Counter((each["source"], each["role"]) for each in episodes)
    rows = [
        [
            literal(label),
            "scripted demonstrations" if source.scripted else source.kind,
            f"{roles[label, 'expert']:,}",
            f"{roles[label, 'play']:,}",
            _dataset_link(source.hub.repo, source.hub.commit) if source.hub else "",
        ]
        for label, source in inventory.sources.items()
    ]
    minutes = frames / inventory.robot["fps"] / 60
    yield "## Data"
    yield f"{len(episodes):,} episodes, {held_out:,} of them held out; {frames:,} frames, or {minutes:,.1f} minutes."
    yield table(["Source", "Kind", "Expert episodes", "Play episodes", "From"], rows)
    if tasks != ["default"]:
        more = f", and {len(tasks) - TASKS_SHOWN:,} more" * (len(tasks) > TASKS_SHOWN)
        yield f"Tasks: {', '.join(map(literal, tasks[:TASKS_SHOWN]))}{more}."


def _results(results: Results | None, trials: Sequence[TrialResults], lineage: Lineage) -> Iterator[str]:
    yield "## Results"
    for series in trials:
        yield f"Scored by its operator, over {series.heading}:"
        yield table(*series.table())
        yield " ".join(series.verdicts())
    if results:
        modes, names = results.modes, list(results.modes["plan"]["difference"])
        rows = [[name.replace("_", " "), *(f"{modes[mode][name]:.3f}" for mode in MODES)] for name in names]
        rows.append(["decisions planned", *(f"{modes[mode]['planned']:.0%}" for mode in MODES)])
        gains = [signed_interval(modes[mode]["difference"]["score"]) for mode in MODES[1:]]
        rows.append(["gain in score (95% interval)", "", *gains])
        yield (
            f"In the simulator {literal(results.simulator)}, over {results.episodes:,} episodes in each mode, "
            f"on the same starts (seed {results.seed}):"
        )
        yield table(["", *MODE_TITLES.values()], rows)
    elif lineage.settings["simulator"]:
        yield "It was published before the pipeline had evaluated it in the simulator."
    elif not measure_planning(trials):
        yield f"Neither a simulator nor trials on a robot have compared its modes, so {UNMEASURED}."
    metrics = {stage: step.metrics for stage, step in lineage.current.items()}
    yield table(
        ["Check on episodes that the model did not train on", "Figure", "Episodes"],
        (
            [title, f"{metrics[stage][name]:.3f}", f"{metrics[stage]['held_out_episodes']:,}"]
            for stage, (name, title) in CHECKS.items()
        ),
    )
    if lineage.cross_validated:
        yield "Too few episodes were held out, so these checks are cross-validated, on models trained in the same way."


def gate_signal(calibration: Mapping[str, Any]) -> str:
    """As the subject of a sentence."""
    added = ", added up since the last plan," if calibration.get("accumulate") else ""
    return SIGNALS[calibration.get("signal", "error")] + added


def _gate(calibration: Mapping[str, Any], metrics: Mapping[str, float]) -> Iterator[str]:
    thresholds, planner = calibration["thresholds"], calibration["planner"]
    tenths, where = range(1, 10), "in closed loop" if calibration["simulator"] else "that the world model never saw"
    signal = gate_signal(calibration)
    yield "## The gate"
    yield (
        f"A gated controller plans, over {planner['candidates']} candidates of {planner['horizon']} chunks, when "
        f"{signal} reaches a threshold. It is set to plan {calibration['fraction']:.0%} of "
        f"decisions; `fraction=` picks another point on this curve, measured on {metrics['episodes']:,} episodes "
        f"{where}."
    )
    yield table(
        ["Decisions planned", *(f"{tenth}0%" for tenth in tenths)],
        [["Threshold", *(f"{thresholds[tenth * (len(thresholds) - 1) // 10]:.3g}" for tenth in tenths)]],
    )


def _making(repo: str, version: str, lineage: Lineage) -> Iterator[str]:
    policy, backbone = lineage.current["policy"], lineage.current["features"].backbone
    libraries = ", ".join(f"{name} {number}" for name, number in policy.libraries.items())
    sentences = [f"Trained from seed {lineage.settings['seed']}, with {libraries}."]
    if backbone and backbone["weights"]:
        sentences.append(f"It holds layers of {literal(backbone['weights'])}, under that model's licence.")
    if outcome := lineage.current.get("outcome"):
        counts = {key: int(outcome.metrics[key]) for key in ("successes", "failures", "simulator_steps")}
        if WEIGHTS in outcome.files:
            sentences.append("It learned from {successes:,} successes and {failures:,} failures.".format_map(counts))
        sentences.append("Training used {simulator_steps:,} steps of a simulator.".format_map(counts))
    if policy.specialists:
        sentences.append("It has a specialist policy for each task, and plans over candidates from all of them.")
    if any(step.parent for step in lineage.current.values()):
        sentences.append("Its models went on from earlier ones, in a warm start.")
    sentences.append(f"`foresightil audit {repo}@{version}` shows which episodes made each model.")
    yield "## How it was made"
    yield " ".join(sentences)


def _tasks(inventory: Inventory) -> list[str]:
    return sorted({each["task"] for each in inventory.episodes if (each["role"], each["split"]) == ("expert", "train")})


def _dataset_link(repo: str, commit: str) -> str:
    return f"[{literal(repo)}](https://huggingface.co/datasets/{repo}/tree/{commit}) at commit `{commit}`"
