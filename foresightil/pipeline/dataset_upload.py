"""Put the LeRobot dataset on the Hub, beside a bundle that is being published."""

from pathlib import Path

from foresightil.bundle.card import dataset_card
from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import CARD
from foresightil.bundle.markdown import is_ours
from foresightil.bundle.records import HubCommit
from foresightil.bundle.repository import Repository
from foresightil.errors import HubError
from foresightil.files import file_names

LEROBOT_TAG = "v3.0"
DATASET_FOLDERS = ("data", "meta", "videos")


def dataset_repository(repo: str, public: bool) -> Repository:
    data = Repository(repo, "dataset", public)
    if any(name.partition("/")[0] in DATASET_FOLDERS for name in data.files) and not is_ours(data.card()):
        raise HubError(
            f"The Hub's dataset {repo} holds data that `publish` did not put there, and would replace. Name another."
        )
    return data


def upload_dataset(data: Repository, folder: Path, inventory: Inventory) -> HubCommit:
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
