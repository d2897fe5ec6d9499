"""A feature store that makes whatever it lacks, and makes again whatever it finds damaged."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from foresightil.errors import DamagedError
from foresightil.models.device import pick_device, prepare_process
from foresightil.pipeline.episode_supply import supply_episodes
from foresightil.pipeline.stage import Stage
from foresightil.progress import console, track
from foresightil.store.catalog import EpisodeUse
from foresightil.store.claims import claim
from foresightil.store.features import FeatureManifest, Features, FeatureStore
from foresightil.training.features import extract_features, load_backbone


class SuppliedFeatures(FeatureStore):
    def __init__(self, stage: Stage, manifest: FeatureManifest) -> None:
        super().__init__(stage.workspace.store, manifest)
        self._stage = stage
        claim(stage.workspace, "features", (f"{self.key}/{episode.entry}" for episode in manifest.episodes))
        self._supply(manifest.episodes)

    def get(self, episode: EpisodeUse) -> Features:
        try:
            return super().get(episode)
        except DamagedError:
            console.print(f"  The features of episode {episode.id} are damaged; making them again.")
            self._supply([episode])
            return super().get(episode)

    def _supply(self, episodes: Sequence[EpisodeUse], again: bool = True) -> None:
        stage = self._stage
        stage.counts["converted"] += supply_episodes(stage.workspace, self.episodes, episodes)
        if not (self.manifest.spec.cameras and (missing := [each for each in episodes if each not in self])):
            return
        prepare_process(stage.settings.threads)
        backbone = load_backbone(self.manifest.settings.backbone).to(pick_device(stage.settings.device))

        def encode(episode: EpisodeUse) -> bool:
            try:
                self.put(episode, extract_features(backbone, self, episode))
            except DamagedError:
                if not again:
                    raise
                self.episodes.drop(episode)
            return episode in self

        # An episode to a thread keeps decoding and writing busy too, and its result independent of their number.
        with ThreadPoolExecutor(stage.settings.threads, initializer=prepare_process, initargs=(1,)) as pool:
            encoded = sum(track(pool.map(encode, missing), "features", len(missing)))
        prepare_process(stage.settings.threads)
        stage.counts["encoded"] += encoded
        if encoded < len(missing):
            self._supply(missing, again=False)
