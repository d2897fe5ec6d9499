"""Train the uncertainty head, and check it on episodes that neither it nor the world model saw."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from foresightil.evaluation.statistics import worst_quarter_auroc
from foresightil.models.uncertainty import Uncertainty, UncertaintyConfig, error_clues, log_size, with_situation
from foresightil.models.world_model import WorldModel
from foresightil.settings import UncertaintySettings
from foresightil.store.latents import recorded
from foresightil.training.loop import Trainer, pick
from foresightil.training.splits import Split
from foresightil.training.trajectories import Trajectories
from foresightil.training.world_model import error

CHECK_FOLDS = 5
RIDGE = 1e-3


def train_uncertainty(
    trainer: Trainer,
    data: Trajectories,
    world_models: Sequence[tuple[WorldModel, Split]],
    settings: UncertaintySettings,
) -> tuple[list[Uncertainty], dict[str, float]]:
    """A head for each world model. They share one read-out, fitted to all the unseen transitions."""
    heads, unseen = [], []
    for world_model, split in world_models:
        heads.append(_train_network(trainer, data, world_model, split, settings))
        for at in data.parts(data.thinned(data.require_transitions(split.unseen))) if split.unseen else ():
            context, chunk = data.context(at), data.chunk(at)
            prediction = world_model(context, chunk)
            unseen.append((at, heads[-1].evidence(context, chunk, prediction), error(prediction.latent, data, at)))
    frames, evidence, errors = (torch.cat(parts).cpu() for parts in zip(*unseen, strict=True))
    for head in heads:
        head.read_out.copy_(_read_out(evidence, errors))

    # The read-out is fitted to these same transitions, so each episode is scored by one that was fitted without it.
    fold = data.episode.cpu()[frames].unique(return_inverse=True)[1] % CHECK_FOLDS
    scores = torch.empty_like(errors)
    for number in fold.unique():
        scores[fold == number] = evidence[fold == number] @ _read_out(evidence[fold != number], errors[fold != number])
    real = torch.isin(frames, data.frames(recorded(episode.id for episode in data.episodes)).cpu())
    metrics = {
        "held_out_auroc": worst_quarter_auroc(scores[real], errors[real]),
        "held_out_transitions": int(real.sum()),
        "held_out_episodes": len(data.episode.cpu()[frames[real]].unique()),
    }
    if not real.all():
        metrics["rollout_auroc"] = worst_quarter_auroc(scores[~real], errors[~real])
    return heads, metrics


def _train_network(
    trainer: Trainer, data: Trajectories, world_model: WorldModel, split: Split, settings: UncertaintySettings
) -> Uncertainty:
    head = Uncertainty(UncertaintyConfig(layout=data.layout, width=settings.width)).to(trainer.device)
    frames, found = data.thinned(data.require_transitions(split.train)), []
    for at in data.parts(frames):
        prediction = world_model(context := data.context(at), chunk := data.chunk(at))
        errors = error(prediction.latent, data, at)
        found.append((context.mean(2, keepdim=True), chunk, error_clues(prediction, data.layout), log_size(errors)))
    context, chunk, clues, targets = map(torch.cat, zip(*found, strict=True))
    head.normalise.fit(clues)
    inputs, targets = with_situation(head.normalise(clues), context, chunk, data.layout), targets - targets.mean()
    rows = torch.arange(len(frames), device=trainer.device)

    def loss() -> Tensor:
        part = pick(rows, settings.batch)
        return F.smooth_l1_loss(head.network(inputs[part])[:, 0], targets[part])

    trainer.fit(split.label("uncertainty head"), head, loss, settings, len(frames), split.kept)
    return head


def _read_out(evidence: Tensor, errors: Tensor) -> Tensor:
    inputs = evidence.double()
    gram = inputs.T @ inputs + RIDGE * max(1, len(inputs)) * torch.eye(inputs.shape[1])
    return torch.linalg.solve(gram, inputs.T @ log_size(errors).double()).float()
