"""Publish the workspace's bundle as the next version of a repository on the Hub, and its dataset beside it."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foresightil.bundle.card import model_card
from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import CALIBRATION, CARD, EPISODES, LINEAGE, PUBLICATION, BundleFiles, listed
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.publication import Publication, Results, Summary
from foresightil.bundle.published import Published, publications, version_number
from foresightil.bundle.repository import Repository
from foresightil.errors import BundleError, HubError
from foresightil.evaluation.trial_series import kept_results
from foresightil.files import CONFIG, HASH_SHOWN
from foresightil.pipeline.dataset_upload import dataset_repository, upload_dataset
from foresightil.pipeline.driver import stale_stages
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.pipeline.growth import only_grown
from foresightil.pipeline.history import History
from foresightil.workspace import Workspace

if TYPE_CHECKING:
    from foresightil.evaluation.verdict import Tolerance, Verdict


@dataclass(frozen=True)
class Outcome:
    publication: Publication
    is_new: bool
    newest: str
    repositories: list[Repository]
    episodes: list[str]
    verdict: "Verdict | None" = None

    def headline(self) -> str:
        bundle, version, models = self.publication.bundle[:HASH_SHOWN], self.publication.version, self.repositories[0]
        if self.is_new:
            return (
                f"Published bundle {bundle} as {models.repo}@{version}, {'publicly' if models.public else 'privately'}."
            )
        newer = f" The newest version is {self.newest}." * (self.newest != version)
        return f"Bundle {bundle} is already published as {models.repo}@{version}. Nothing changed.{newer}"


class RefusedError(BundleError):
    """The bundle is not shown to be no worse than what is published."""

    def __init__(self, verdict: "Verdict") -> None:
        super().__init__(f"Bundle {verdict.bundle[:HASH_SHOWN]} was not published. {verdict.reason}")
        self.verdict = verdict


def publish(
    workspace: Workspace,
    repo: str,
    public: bool = False,
    dataset: str | None = None,
    tolerance: "Tolerance | None" = None,
    may_have_grown: bool = False,
) -> Outcome:
    """With `tolerance`, only if it is no worse. With `may_have_grown`, episodes that came since its run may wait."""
    with workspace.locked():
        bundle = _finished_bundle(workspace, may_have_grown)
        parts, lineage, inventory = bundle.read_all(), Lineage.of(bundle, LINEAGE), Inventory.of(bundle, EPISODES)
        results, calibration = History(workspace).results(bundle.id), json.loads(parts[CALIBRATION])
        models, data = look_at(repo, public, dataset)
        repositories, earlier = [models, *filter(None, [data])], publications(repo) if models.head else {}
        number = max((version_number(each.version) for each in earlier), default=0)
        same = [each for each in earlier.values() if each and each.bundle == bundle.id]
        # A clone that lacks a series, or has less of it, must not take it off the card.
        known = [
            *(series for each in same for series in each.trials),
            *kept_results(workspace.trials, bundle.id),
        ]
        fullest = {series.series: series for series in sorted(known, key=lambda series: series.trials)}
        trials = [fullest[name] for name in sorted(fullest)]
        for each in reversed(same):
            if each.trials == trials and not _adds_to(each, results, data):
                return Outcome(each, False, f"v{number}", repositories, [*lineage.episodes])

        on_main = _last_upload(models, {*parts, CONFIG})
        verdict, best = _guard(workspace, bundle, models, earlier, tolerance)
        for repository in repositories:
            repository.create()
        publication = Publication(
            version=on_main.version if on_main else "",
            bundle=bundle.id,
            summary=Summary(
                episodes=len(inventory.episodes),
                default_mode=calibration["default_mode"],
                metrics={stage: step.metrics for stage, step in lineage.current.items() if step.metrics},
            ),
            results=results,
            trials=trials,
            best=best,
            dataset=upload_dataset(data, workspace.data / "lerobot", inventory) if data else None,
        )
        # The same upload, lacking only its tag, keeps its number. Otherwise that may be a deleted version's.
        if publication != on_main or version_number(publication.version) <= number:
            publication.version = f"v{max(number, version_number(publication.version)) + 1}"
        card = model_card(models.card(), repo, publication, lineage, inventory, calibration)
        files = listed(parts | {PUBLICATION: publication.encoded()}) | {CARD: card}
        commit = models.commit(files, f"Publish {publication.version}: bundle {bundle.id[:HASH_SHOWN]}")
        models.require_files(commit, set(files))
        models.tag(publication.version, commit)
        return Outcome(publication, True, publication.version, repositories, [*lineage.episodes], verdict)


def look_at(repo: str, public: bool, dataset: str | None) -> tuple[Repository, Repository | None]:
    """The repositories of the models and of the dataset, or why they may not be written to."""
    return Repository(repo, "model", public), None if dataset is None else dataset_repository(dataset, public)


def _guard(
    workspace: Workspace,
    bundle: BundleFiles,
    models: Repository,
    earlier: dict[Published, Publication | None],
    tolerance: "Tolerance | None",
) -> tuple["Verdict | None", dict[str, str]]:
    """The verdict, and the versions that later bundles are held to. A person's own choice starts those afresh."""
    last = next(reversed(earlier), None)
    publication = earlier[last] if last else None
    if publication and publication.bundle == bundle.id:
        return None, publication.best
    if tolerance is None:
        return None, {}
    from foresightil.evaluation.verdict import best_after  # late, since these import torch
    from foresightil.pipeline.judging import judge

    if not last and models.head and CONFIG in models.files and PUBLICATION not in models.files:
        last = Published(models.repo, "main", models.head)  # uploaded by other means, and what `pull` gives
    tagged = {each.version: each for each in earlier}
    best = (
        {measure: tagged[name] for measure, name in publication.best.items() if name in tagged} if publication else {}
    )
    if not (verdict := judge(workspace, bundle, last, best, tolerance)).no_worse:
        raise RefusedError(verdict)
    return verdict, best_after(verdict.findings)


def _finished_bundle(workspace: Workspace, may_have_grown: bool) -> BundleFiles:
    stale = stale_stages(workspace)
    if may_have_grown and "convert" in stale and only_grown(workspace):
        stale = {}
    if first := next((name for name in leading_to(read_graph(workspace), "bundle") if name in stale), None):
        state = "is stale" if (workspace.data / "bundle").exists() else "is not built yet"
        raise BundleError(
            f"The bundle {state}, so nothing was published. {first} must run: {'; '.join(stale[first])}. "
            "Use `foresightil run` first."
        )
    return BundleFiles.open(workspace.data / "bundle")


def _adds_to(earlier: Publication, results: Results | None, data: Repository | None) -> bool:
    """Whether the same bundle now comes with results or a dataset that its version lacks."""
    if results and not earlier.results:
        return True
    if data and data.head and earlier.dataset and earlier.dataset.repo == data.repo:
        return not data.commit_at(earlier.dataset.commit)  # the repository may have been deleted and made again
    return data is not None


def _last_upload(models: Repository, names: set[str]) -> Publication | None:
    if not (models.head and models.files & names):
        return None
    main = Published(models.repo, "main", models.head)
    if PUBLICATION in models.files:
        return main.publication()
    try:
        main.files(only=())
    except BundleError:
        raise HubError(
            f"{models.repo} holds another kind of model, which would be overwritten. Name another."
        ) from None
    return None
