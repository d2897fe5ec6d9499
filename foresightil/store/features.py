"""Frozen backbone features per episode, in 8 bits. Nothing in an entry is fitted to the dataset."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from foresightil.files import adding_folder, hash_value
from foresightil.settings import BackboneOrigin, DatasetSettings, FeatureSettings
from foresightil.spec import RobotSpec
from foresightil.store.arrays import FORMAT, Arrays, write_arrays
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore


@dataclass(frozen=True)
class Features:
    frames: np.ndarray
    """(n,) which frames were encoded. The first and the last always are."""
    shifts: np.ndarray
    """(n, views, cameras, 2) how far each view was moved right and down, with the frame 2 wide. View 0 is unmoved."""
    levels: np.ndarray
    """(n, views, cameras, side, side, channels) uint8, or int8 for a backbone whose features have a sign."""
    scales: np.ndarray
    """(n, views, cameras, 1, 1, channels) what one level is worth."""


class FeatureManifest(BaseModel):
    """The features stage's output: which store entries the models train on."""

    format: int = FORMAT
    spec: RobotSpec
    dataset: DatasetSettings
    settings: FeatureSettings
    backbone: BackboneOrigin | None
    episodes: list[EpisodeUse]
    digests: dict[str, str] = {}
    """By id, the hash of each converted episode."""


class FeatureStore:
    def __init__(self, store: Path, manifest: FeatureManifest) -> None:
        self.manifest = manifest
        self.episodes = EpisodeStore(store, manifest.spec, manifest.dataset.crf)
        # The weights count by their content, wherever they were loaded from.
        settings = manifest.settings.model_dump(exclude={"backbone": {"kind", "weights", "revision"}})
        key = hash_value([self.episodes.key, manifest.backbone and manifest.backbone.sha256, settings])
        self.key = f"v{FORMAT}-{key[:12]}"
        self.folder = store / "features" / self.key

    def __contains__(self, episode: EpisodeUse) -> bool:
        return (self.folder / episode.entry).is_dir()

    def frames(self, episode: EpisodeUse) -> np.ndarray:
        settings = self.manifest.settings
        regular = np.union1d(np.arange(0, episode.frames, self.manifest.spec.steps(settings.every)), episode.frames - 1)
        if not episode.seen:
            return regular
        seen = np.flatnonzero(episode.was_seen())
        # Patches are too large to keep for every frame of a recording that merely lost a few.
        thin = settings.backbone.kind == "dinov2" and len(seen) > episode.frames / 2
        return np.union1d(np.intersect1d(seen, regular), seen[[0, -1]]) if thin else seen

    def put(self, episode: EpisodeUse, parts: Iterable[Features]) -> None:
        with adding_folder(self.folder / episode.entry) as draft:
            write_arrays(draft, map(vars, parts))

    def get(self, episode: EpisodeUse, rows: slice | np.ndarray = slice(None)) -> Features:
        return Features(**Arrays(self.folder / episode.entry).read_all(rows))
