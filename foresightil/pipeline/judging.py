"""Hold a bundle against published ones, on the same held-out episodes and the same simulated starts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import torch

from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import EPISODES, LINEAGE, BundleFiles
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.parts import Bundle
from foresightil.bundle.published import Published
from foresightil.control.controller import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.replay import replayed_actions, scored_frames
from foresightil.evaluation.verdict import MIN_PAIRS, MIN_STARTS, Finding, Tolerance, Verdict, objection
from foresightil.models.device import on_threads, pick_device
from foresightil.models.limits import extent
from foresightil.pipeline.episode_supply import supply_episodes
from foresightil.progress import track
from foresightil.spec import RobotSpec
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore
from foresightil.workspace import Workspace

MAX_EPISODES = 200
"""Of those that a version held out itself, and again of those that came after it."""


class Rival:
    """A bundle in its own default mode, with what its lineage says that it learned from."""

    def __init__(self, name: str, files: BundleFiles, device: str) -> None:
        self.name, self.controller = name, Controller(Bundle.load(files, pick_device(device)))
        self.tasks = self.controller.bundle.policy.config.tasks
        self.episodes = [EpisodeUse.model_validate(each) for each in Inventory.of(files, EPISODES).episodes]
        lineage = Lineage.of(files, LINEAGE)
        self.traces, self.own_goals = lineage.episodes, lineage.settings["goals"] == "per_episode"
        learned = {key for step in lineage.steps.values() for key in lineage.ids(step, "trained_on")}
        # By motion too: the same recording has another id once its video is encoded again.
        self.learned = learned | set(filter(None, map(self.traces.get, learned)))


def judge(
    workspace: Workspace,
    files: BundleFiles,
    last: Published | None,
    best: Mapping[str, Published],
    tolerance: Tolerance,
) -> Verdict:
    """Against the `last` version on each measure, and against the `best` one on its own."""
    if last is None:
        return Verdict(files.id, True, "There is no earlier version to compare it with.")
    settings = workspace.settings
    rival = cache(lambda version: Rival(version.version, version.files(), settings.device))
    on_error, on_score = ([*map(rival, dict.fromkeys([last, best.get(name, last)]))] for name in ("error", "score"))
    ours = Rival("this bundle", files, settings.device)
    if reason := next(filter(None, (_incomparable(ours, theirs) for theirs in (*on_error, *on_score))), None):
        return Verdict(files.id, False, reason)
    with on_threads(settings.threads):
        findings = list(_on_held_out(workspace, ours, on_error, tolerance))
    if settings.simulator:
        findings += _in_simulator(workspace, settings.simulator, ours, on_score, tolerance)
    if reason := objection(findings):
        return Verdict(files.id, False, reason, findings)
    versions = " or ".join(dict.fromkeys(each.version for each in findings))
    return Verdict(files.id, True, f"It is no worse than {versions}, within the tolerance.", findings)


def _incomparable(ours: Rival, theirs: Rival) -> str | None:
    now, then = ours.controller.spec, theirs.controller.spec
    if now.unnamed != then.unnamed:
        return f"It is for another robot than {theirs.name}: ({now}) against ({then})."
    if _names_differ(now, then):
        return f"It is for another robot than {theirs.name}: the names of its state or its actions differ."
    if lost := [task for task in theirs.tasks if task not in ours.tasks]:
        return f"It lacks the task {lost[0]!r}, which {theirs.name} has."
    if (count := sum(map(len, _unseen(ours, theirs)))) < MIN_PAIRS:
        return (
            f"Comparing it with {theirs.name} takes {MIN_PAIRS} expert episodes that neither trained on, and there "
            f"are {count}. Add more demonstrations; dataset.held_out is the share of them that is held out."
        )
    return None


def _names_differ(now: RobotSpec, then: RobotSpec) -> bool:
    pairs = (now.state_names, then.state_names), (now.action_names, then.action_names)
    return any(one and other and one != other for one, other in pairs)


def _unseen(ours: Rival, theirs: Rival) -> tuple[list[EpisodeUse], list[EpisodeUse]]:
    """The demonstrations that neither trained on: those that `theirs` held out, and those that came after it."""
    learned, known = ours.learned | theirs.learned, {*theirs.traces, *filter(None, theirs.traces.values())}
    held_out, later = list[EpisodeUse](), list[EpisodeUse]()
    # One of each motion, since a copy is no further evidence.
    for trace, episode in {ours.traces[each.id] or each.id: each for each in ours.episodes}.items():
        usable = episode.task in theirs.tasks and scored_frames(episode).any() and episode.was_seen().all()
        if usable and not {episode.id, trace} & learned:
            (held_out if {episode.id, trace} & known else later).append(episode)
    return held_out[:MAX_EPISODES], later[:MAX_EPISODES]


def _on_held_out(workspace: Workspace, ours: Rival, rivals: Sequence[Rival], tolerance: Tolerance) -> Iterator[Finding]:
    store = EpisodeStore(workspace.store, ours.controller.spec, workspace.settings.dataset.crf)
    unseen = {theirs: _unseen(ours, theirs) for theirs in rivals}
    episodes = {each.id: each for held_out, later in unseen.values() for each in (*held_out, *later)}
    if lacking := [episode for episode in episodes.values() if episode not in store]:
        supply_episodes(workspace, store, lacking)

    def continuous(actions: np.ndarray) -> torch.Tensor:
        encoder = ours.controller.bundle.encoder
        return encoder.actions.rotations.continuous(torch.from_numpy(actions).to(encoder.device))

    demonstrated = {key: continuous(store.steps(episode)[1]) for key, episode in episodes.items()}
    # Each action counts by its range in these demonstrations, which is neither bundle's own normalisation.
    ranges = extent(*torch.cat(list(demonstrated.values())).aminmax(dim=0))

    @cache
    def error(rival: Rival, key: str) -> float:
        off = (
            continuous(replayed_actions(rival.controller.decider, store, episodes[key], rival.own_goals))
            - demonstrated[key]
        )
        return float((off.abs() / ranges).cpu().numpy()[:, scored_frames(episodes[key])].mean())

    for theirs, (held_out, later) in unseen.items():
        both = [*held_out, *later]
        pairs = {each.id: (error(ours, each.id), error(theirs, each.id)) for each in track(both, "replaying episodes")}
        # Its own count apart: only the new bundle has seen episodes like the later ones, even if those are bad.
        groups: list[tuple[str, str | None, list[EpisodeUse]]] = [("episodes that it held out", None, held_out)]
        groups += [("episodes that neither trained on", None, both)] if later else []
        for task in theirs.tasks if len(theirs.tasks) > 1 else ():
            groups.append(("episodes", task, [each for each in held_out if each.task == task]))
        for on, of_task, group in groups:
            if group:
                now, then = zip(*(pairs[each.id] for each in group), strict=True)
                yield Finding.of("error", theirs.name, on, now, then, tolerance, of_task)


def _in_simulator(
    workspace: Workspace, simulator: str, ours: Rival, rivals: Sequence[Rival], tolerance: Tolerance
) -> list[Finding]:
    settings = workspace.settings
    seed, count = settings.evaluation.seed, max(MIN_STARTS, settings.evaluation.episodes)
    with closed_loop(simulator, settings.resources.simulators) as loop:

        @cache
        def scores(rival: Rival, tasks: tuple[str, ...]) -> list[float]:
            starts = loop.starts(EVALUATE, seed, count, tasks)
            return figure(loop.evaluate(rival.controller.decider, starts, rival.name), "score").tolist()

        # On each version's own tasks: one that it never knew says nothing of it.
        pairs = {each: (scores(ours, each.tasks), scores(each, each.tasks)) for each in rivals}
    return [Finding.of("score", each.name, "simulated starts", *pair, tolerance) for each, pair in pairs.items()]
