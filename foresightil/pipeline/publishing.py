"""Publish the workspace's bundle as the next version of a repository on the Hub, and its dataset beside it."""

import json
from dataclasses import dataclass
from pathlib import Path

from foresightil.bundle.card import dataset_card, model_card
from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import CALIBRATION, CARD, EPISODES, LINEAGE, PUBLICATION, BundleFiles, listed
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.markdown import is_ours
from foresightil.bundle.publication import Publication, Results, Summary
from foresightil.bundle.published import Published, publications, version_number
from foresightil.bundle.records import HubCommit
from foresightil.bundle.repository import Repository
from foresightil.errors import BundleError, HubError
from foresightil.evaluation.trial_series import kept_results, ledger_folder
from foresightil.files import CONFIG, HASH_SHOWN, file_names
from foresightil.pipeline.driver import stale_stages
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.pipeline.history import History
from foresightil.workspace import Workspace

LEROBOT_TAG = "v3.0"
DATASET_FOLDERS = ("data", "meta", "videos")


@dataclass(frozen=True)
class Outcome:
    publication: Publication
    is_new: bool
    newest: str
    repositories: list[Repository]


def publish(workspace: Workspace, repo: str, public: bool = False, dataset: str | None = None) -> Outcome:
    with workspace.locked():
        bundle = _finished_bundle(workspace)
        parts, lineage, inventory = bundle.read_all(), Lineage.of(bundle, LINEAGE), Inventory.of(bundle, EPISODES)
        results, calibration = History(workspace).results(bundle.id), json.loads(parts[CALIBRATION])
        models = Repository(repo, "model", public)
        data = None if dataset is None else _dataset_repository(dataset, public)
        repositories, earlier = [models, *filter(None, [data])], publications(repo) if models.head else {}
        number = max((version_number(each.version) for each in earlier), default=0)
        same = [each for each in earlier.values() if each and each.bundle == bundle.id]
        # A clone that lacks a series, or has less of it, must not take it off the card.
        known = [
            *(series for each in same for series in each.trials),
            *kept_results(ledger_folder(workspace), bundle.id),
        ]
        fullest = {series.series: series for series in sorted(known, key=lambda series: series.trials)}
        trials = [fullest[name] for name in sorted(fullest)]
        for each in reversed(same):
            if each.trials == trials and not _adds_to(each, results, data):
                return Outcome(each, False, f"v{number}", repositories)

        on_main = _last_upload(models, {*parts, CONFIG})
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
            dataset=_upload_dataset(data, workspace.data / "lerobot", inventory) if data else None,
        )
        # The same upload, lacking only its tag, keeps its number. Otherwise that may be a deleted version's.
        if publication != on_main or version_number(publication.version) <= number:
            publication.version = f"v{max(number, version_number(publication.version)) + 1}"
        card = model_card(models.card(), repo, publication, lineage, inventory, calibration)
        files = listed(parts | {PUBLICATION: publication.encoded()}) | {CARD: card}
        commit = models.commit(files, f"Publish {publication.version}: bundle {bundle.id[:HASH_SHOWN]}")
        models.require_files(commit, set(files))
        models.tag(publication.version, commit)
        return Outcome(publication, True, publication.version, repositories)


def _finished_bundle(workspace: Workspace) -> BundleFiles:
    stale = stale_stages(workspace)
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


def _dataset_repository(repo: str, public: bool) -> Repository:
    data = Repository(repo, "dataset", public)
    if any(name.partition("/")[0] in DATASET_FOLDERS for name in data.files) and not is_ours(data.card()):
        raise HubError(
            f"The Hub's dataset {repo} holds data that `publish` did not put there, and would replace. Name another."
        )
    return data


def _upload_dataset(data: Repository, folder: Path, inventory: Inventory) -> HubCommit:
    # The card comes first: it marks the data as ours, should the upload break off between its commits.
    data.commit({CARD: dataset_card(data.card(), data.repo, inventory)}, "Write the card")
    names = set(file_names(folder))
    with data.writing():
        commit = data.api.upload_folder(
            repo_id=data.repo,
            repo_type="dataset",
            folder_path=folder,
            ignore_patterns=[".*", "*/.*"],
            delete_patterns=[f"{name}/*" for name in DATASET_FOLDERS],
            commit_message=f"Publish {len(inventory.episodes)} episodes",
        ).oid
        data.require_files(commit, names)
        # LeRobot loads a dataset's id at this tag, so it moves only once everything is there.
        if (tagged := data.commit_at(LEROBOT_TAG)) not in (None, commit):
            data.api.delete_tag(data.repo, tag=LEROBOT_TAG, repo_type="dataset")
    if tagged != commit:
        data.tag(LEROBOT_TAG, commit)
    return HubCommit(repo=data.repo, commit=commit)
