"""VQ-BeT's two stages: quantise the chunks, then predict their codes. Quantiser and focal loss are LeRobot's."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from lerobot.policies.vqbet.modeling_vqbet import FocalLoss
from lerobot.policies.vqbet.vqbet_utils import ResidualVQ
from torch import Tensor, nn

from foresightil.models.base import Chunk
from foresightil.models.layers import ResidualMLP
from foresightil.models.vqbet import CODEBOOKS, CodeHeads, Codes, Summary
from foresightil.settings import Training
from foresightil.training.imitation import Imitation
from foresightil.training.loop import Trainer, pick

WIDTH, EMBEDDING, BATCH = 64, 16, 256
COMMITMENT, CODEBOOK_DECAY = 1.0, 0.95
LEAST_USE = 0.1
"""A code with less of an even share of the chunks is moved to where there are some."""
FOCUS = 2.0
SECONDARY_WEIGHT, OFFSET_WEIGHT = 0.5, 10.0

type Values = Float[Tensor, "batch values"]
"""A chunk, flattened."""


class Quantiser(nn.Module):
    """A residual VQ-VAE of chunks."""

    def __init__(self, values: int, codes: int) -> None:
        super().__init__()
        self.encoder, self.decoder = ResidualMLP(values, EMBEDDING, WIDTH, 1), ResidualMLP(EMBEDDING, values, WIDTH, 1)
        self.codebooks = ResidualVQ(
            dim=EMBEDDING,
            num_quantizers=CODEBOOKS,
            codebook_size=codes,
            kmeans_init=True,
            decay=CODEBOOK_DECAY,
            threshold_ema_dead_code=LEAST_USE * BATCH / codes,
        )

    def loss(self, chunks: Values) -> Tensor:
        """In training mode, this also moves the codebooks towards the chunks."""
        embedding, _, commitment = self._quantised(chunks)
        return F.l1_loss(self.decoder(embedding), chunks) + COMMITMENT * commitment.sum()

    def codes(self, chunks: Values) -> Codes:
        return self._quantised(chunks)[1]

    def centres(self) -> Float[Tensor, "codes codes values"]:
        primary, secondary = self.codebooks.codebooks
        return self.decoder((primary[:, None] + secondary).flatten(0, 1)).unflatten(0, (len(primary), -1))

    def _quantised(self, chunks: Values) -> tuple[Tensor, Codes, Tensor]:
        with torch.autocast(chunks.device.type, enabled=False):  # bfloat16 would blur which code is nearest
            return self.codebooks(self.encoder(chunks))


def fit_codes(trainer: Trainer, name: str, heads: CodeHeads, shown: Imitation) -> Callable[[Summary, Chunk], Tensor]:
    """Gives `heads` their centres, and returns the loss that teaches them the codes."""
    quantiser = Quantiser(heads.centres.shape[-1], heads.codes).to(trainer.device)
    trainer.inherit_buffers(name, quantiser)  # so that each code still means what the heads have learned
    training = Training(steps=shown.settings.quantiser_steps, batch=BATCH)

    def quantiser_loss() -> Tensor:
        return quantiser.loss(shown.chunks(pick(shown.frames, BATCH)).flatten(1))

    trainer.fit(name, quantiser, quantiser_loss, training, len(shown.frames))
    heads.centres.copy_(quantiser.eval().centres())
    focal = FocalLoss(FOCUS)

    def loss(summary: Summary, chunk: Chunk) -> Tensor:
        chunks = chunk.flatten(1)
        primary, secondary = quantiser.codes(chunks).unbind(1)
        return (
            focal(heads.primary(summary).float(), primary)
            + SECONDARY_WEIGHT * focal(heads.secondary_logits(summary, primary), secondary)
            # From the chunk's own codes: from sampled ones, the offset would learn to undo the choice of a mode.
            + OFFSET_WEIGHT * F.l1_loss(heads.chunk(summary, primary, secondary), chunks)
        )

    return loss
