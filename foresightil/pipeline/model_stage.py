"""What the stages that run networks have in common."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import torch

from foresightil.bundle.checkpoint import METRICS
from foresightil.files import replacing_folder, write_json
from foresightil.models.base import Model
from foresightil.models.device import has_bfloat16, pick_device, prepare_process
from foresightil.models.encoder import Encoder
from foresightil.models.fusion import Fusion, load_policies
from foresightil.models.policy import Policy
from foresightil.pipeline.episode_supply import supply_episodes
from foresightil.pipeline.feature_supply import SuppliedFeatures
from foresightil.pipeline.history import History
from foresightil.pipeline.stage import Stage
from foresightil.pipeline.tracing import write_record
from foresightil.seeds import derive_seed
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.store.latents import LatentFile, recorded
from foresightil.training.checkpoints import Checkpoints
from foresightil.training.loop import Trainer
from foresightil.training.trajectories import Trajectories
from foresightil.training.view_table import Room


class ModelStage:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        prepare_process(stage.settings.threads)
        self.device = pick_device(stage.settings.device)
        workspace, resources = stage.workspace, stage.resources
        workspace.store.mkdir(parents=True, exist_ok=True)
        self.room = Room(resources.memory_gb * 1e9, workspace.store)
        self.checkpoints = Checkpoints(workspace.checkpoints, stage.name, stage.key, resources.checkpoint_seconds)
        self.trainer = Trainer(stage.name, self.device, self.room, self.checkpoints, stage.parent)
        if hasattr(stage.settings, "seed"):
            torch.manual_seed(derive_seed(stage.name, stage.settings.seed))

    def load[M: Model](self, kind: type[M], name: str, folder: str = ".") -> M:
        return kind.load(self.stage.input(f"models/{name}") / folder, self.device)

    def policy(self) -> Policy | Fusion:
        return load_policies(self.stage.input("models/policy"), self.device)

    def features(self) -> FeatureStore:
        return SuppliedFeatures(self.stage, self._manifest)

    def episodes(self, wanted: Sequence[EpisodeUse]) -> EpisodeStore:
        """A store that has at least these."""
        workspace = self.stage.workspace
        store = FeatureStore(workspace.store, self._manifest).episodes
        if lacking := [episode for episode in wanted if episode not in store]:
            self.stage.counts["converted"] += supply_episodes(workspace, store, lacking)
        return store

    @cached_property
    def _manifest(self) -> FeatureManifest:
        return FeatureManifest.model_validate_json(self.stage.input("features.json").read_bytes())

    def trajectories(self, *names: str, views: int | None = None) -> Trajectories:
        files = [LatentFile(self.stage.input(name)) for name in names]
        uses = [use for file in files for use in file.uses]
        rows = sum(file.rows for file in files)
        episodes = (replace(episode, latents=episode.latents[:, :views]) for episode in chain(*files))
        return Trajectories(uses, episodes, self.load(Encoder, "encoder"), self.room, rows)

    def record(self, folder: Path, trained_on: Collection[str] = (), validated_on: Collection[str] = ()) -> None:
        device = self.device.type + " bfloat16" * has_bfloat16(self.device)
        write_record(self.stage, folder, recorded(trained_on), recorded(validated_on), device)

    @contextmanager
    def saving(
        self, metrics: Mapping[str, float], trained_on: Collection[str] = (), validated_on: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yield a folder for the stage's model. With its metrics, curves and record, it then replaces the last one."""
        from dvclive.plots import Metric  # half a second, which the stages without a model are spared

        target = self.stage.output(f"models/{self.stage.name}")
        with replacing_folder(target) as draft:
            # DVCLive's plot writer alone: its `Live` opens the repository, and fails in one that has no commit yet.
            for name, curve in self.trainer.curves.items():
                plot = Metric("_".join([*name.replace(",", "").split(), "loss"]), str(draft / "plots"))
                for plot.step, loss in curve:
                    plot.dump(loss)
            write_json(draft / METRICS, metrics)
            self.trainer.save_trained(draft)
            yield draft
            self.record(draft, trained_on, validated_on)
        History(self.stage.workspace).keep_model(self.stage.name, target)
        self.stage.tidying.append(self.checkpoints.clear)
