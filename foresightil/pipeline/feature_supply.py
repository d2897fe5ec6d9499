"""A feature store that makes whatever it lacks, and makes again whatever it finds damaged."""

import platform
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from foresightil.errors import DamagedError, SettingsError
from foresightil.models.backbone import Backbone
from foresightil.models.device import pick_device, prepare_process
from foresightil.pipeline.episode_supply import supply_episodes
from foresightil.pipeline.stage import Stage
from foresightil.progress import console, track
from foresightil.store.catalog import EpisodeUse
from foresightil.store.claims import claim
from foresightil.store.features import FeatureManifest, Features, FeatureStore
from foresightil.training.features import extract_features, identify_backbone, load_backbone


class SuppliedFeatures(FeatureStore):
    def __init__(self, stage: Stage, manifest: FeatureManifest) -> None:
        super().__init__(stage.workspace.store, manifest)
        self._stage = stage
        claim(stage.workspace, "features", (f"{self.key}/{episode.entry}" for episode in manifest.episodes))
        self._supply(manifest.episodes)

    def get(self, episode: EpisodeUse, rows: slice | np.ndarray = slice(None)) -> Features:
        try:
            return super().get(episode, rows)
        except DamagedError:
            console.print(f"  The features of episode {episode.id} are damaged; making them again.")
            self._supply([episode])
            return super().get(episode, rows)

    def _supply(self, episodes: Sequence[EpisodeUse], again: bool = True) -> None:
        stage = self._stage
        stage.counts["converted"] += supply_episodes(stage.workspace, self.episodes, episodes, stage.spread)
        if not (self.manifest.spec.cameras and (missing := [each for each in episodes if each not in self])):
            return
        store = FeatureStore(stage.workspace.store, self.manifest.model_copy(update={"episodes": [], "digests": {}}))
        job, threads = Extraction(store, stage.settings.device, again), stage.settings.threads
        done = stage.spread(job.alone, missing, threads) if stage.spread else job.in_threads(missing, threads)
        encoded = sum(track(done, "features", len(missing)))
        stage.counts["encoded"] += encoded
        if encoded < len(missing):
            self._supply(missing, again=False)


@dataclass
class Extraction:
    """An episode to a thread keeps decoding and writing busy too, and its result independent of their number."""

    store: FeatureStore
    device: str
    again: bool
    """Whether a damaged episode is only dropped, to be converted again."""

    def in_threads(self, episodes: Sequence[EpisodeUse], threads: int) -> Iterator[bool]:
        prepare_process(threads)
        with ThreadPoolExecutor(threads, initializer=prepare_process, initargs=(1,)) as pool:
            yield from pool.map(partial(self._encode, self._backbone), episodes)
        prepare_process(threads)

    def alone(self, episode: EpisodeUse) -> bool:
        """In a process that does nothing else meanwhile."""
        prepare_process(1)
        return self._encode(self._backbone, episode)

    @cached_property
    def _backbone(self) -> Backbone:
        manifest = self.store.manifest
        # Another machine may find other weights under the same name, and their features would be kept for good.
        if manifest.backbone and identify_backbone(manifest.settings.backbone).sha256 != manifest.backbone.sha256:
            raise SettingsError(
                f"On {platform.node()}, features.backbone.weights gives other weights than the features stage found. "
                "Put the same ones there, or pin features.backbone.revision to a commit."
            )
        return load_backbone(manifest.settings.backbone).to(pick_device(self.device))

    def _encode(self, backbone: Backbone, episode: EpisodeUse) -> bool:
        try:
            if episode not in self.store:
                self.store.put(episode, extract_features(backbone, self.store, episode))
        except DamagedError:
            if not self.again:
                raise
            self.store.episodes.drop(episode)
        return episode in self.store
