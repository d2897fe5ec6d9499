"""A lineage's episodes in the terms of the store and of the readers."""

from pathlib import Path

from foresightil.audit.subject import Subject
from foresightil.settings import KeyMapping, validate
from foresightil.sources.source import Source
from foresightil.spec import RobotSpec
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore
from foresightil.store.listing import Reading, Seen, survey
from foresightil.workspace import Workspace


class Stored:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.robot = validate(RobotSpec, subject.inventory.robot, f"the robot of {subject.title}")
        self.uses = [EpisodeUse.model_validate(episode) for episode in subject.inventory.episodes]
        self.hashes = {episode["id"]: episode["hash"] for episode in subject.inventory.episodes}
        self.labels = {episode["id"]: episode["source"] for episode in subject.inventory.episodes}

    def store(self, workspace: Workspace) -> EpisodeStore:
        return EpisodeStore(workspace.store, self.robot, self.subject.lineage.settings["dataset"]["crf"])

    def reread(self, path: Path, label: str, workers: int) -> tuple[Source, Reading, Seen]:
        """The recordings at `path`, read in full and as that source was read then."""
        entry = self.subject.inventory.sources[label]
        reading = Reading(validate(KeyMapping, entry.mapping, f"the source {label}"), self.robot, check_names=False)
        source = Source(path, entry.kind)
        return source, reading, survey(source, reading, "", Seen(), workers)
