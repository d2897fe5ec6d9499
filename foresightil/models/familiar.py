"""What the cameras and the state looked like in training, so that a miswired robot can be told from a changed scene.

A view is kept as a coarse pattern of light and dark and a histogram of its colours. Neither depends on the strength or
the tint of the light, and no picture can be made from them.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from foresightil.models.limits import extent

SAMPLES, GRID, BINS = 192, 8, 15
DARK = 16
"""Added before taking logarithms, since black has no colour."""
BIN_WIDTH = 0.25
USUAL = 0.95


class Looks(NamedTuple):
    """Unit vectors, or a pattern of 0 for a blank view."""

    pattern: Float[Tensor, "*batch grid grid"]
    colours: Float[Tensor, "*batch red_to_blue green"]

    @classmethod
    def of(cls, pixels: Float[Tensor, "batch size size 3"]) -> "Looks":
        pattern = F.adaptive_avg_pool2d(pixels.mean(-1), GRID).flatten(1)
        pattern = F.normalize(pattern - pattern.mean(1, keepdim=True), eps=1)
        red, green, blue = (pixels[:, ::2, ::2].flatten(1, 2) + DARK).log().unbind(-1)
        tints = torch.stack([red - blue, green - (red + blue) / 2])
        places = ((tints - tints.mean(-1, keepdim=True)) / BIN_WIDTH + BINS // 2).clamp(0, BINS - 1)
        shares = (1 - (places[..., None] - torch.arange(BINS, device=pixels.device)).abs()).relu()
        return cls(pattern.view(-1, GRID, GRID), (shares[0].mT @ shares[1] / red.shape[1]).sqrt())

    def miswired(self) -> "Looks":
        """With a new first axis: the pattern upright and upside down, the colours as they are and as BGR."""
        return Looks(
            torch.stack([self.pattern, self.pattern.flip(-2, -1)]), torch.stack([self.colours, self.colours.flip(-2)])
        )


class Familiar(nn.Module):
    def __init__(self, cameras: int, state: int) -> None:
        super().__init__()
        self.patterns = nn.Buffer(torch.zeros(cameras, SAMPLES, GRID, GRID, dtype=torch.float16))
        self.colours = nn.Buffer(torch.zeros(cameras, SAMPLES, BINS, BINS, dtype=torch.float16))
        self.states = nn.Buffer(torch.zeros(SAMPLES, state))
        self.low, self.high, self.extent = (nn.Buffer(torch.zeros(state)) for _ in range(3))
        # How far a sample gets from those of other episodes.
        self.usual_view, self.usual_colours = nn.Buffer(torch.ones(cameras)), nn.Buffer(torch.ones(cameras))
        self.usual_state = nn.Buffer(torch.ones(()))

    def fit(self, every_state: Tensor, states: Tensor, looks: list[Looks], episodes: Tensor) -> None:
        """All but `every_state` have `SAMPLES` rows."""
        own = torch.where(episodes[:, None] == episodes, torch.inf, 0)

        def usual(distances: Tensor) -> Tensor:
            return (distances + own).amin(1).quantile(USUAL, interpolation="lower").clamp(0.02, 2)

        self.low[:], self.high[:] = every_state.aminmax(dim=0)
        self.states[:], self.extent[:] = states, extent(self.low, self.high)
        if states.shape[1]:
            self.usual_state.copy_(usual(self.state_gaps(states).square().mean(-1).sqrt()))
        for camera, seen in enumerate(looks):
            self.patterns[camera], self.colours[camera] = seen
            pattern, colours = (each[:, camera] for each in self.view_distances(seen))
            self.usual_view[camera], self.usual_colours[camera] = usual(pattern.hypot(colours)), usual(colours)

    def state_gaps(self, states: Float[Tensor, "batch state"]) -> Float[Tensor, "batch samples state"]:
        return (states[:, None] - self.states).abs() / self.extent

    def view_distances(self, looks: Looks) -> tuple[Float[Tensor, "*batch cameras samples"], ...]:
        """Of the pattern and of the colours, from each sample of each camera."""
        return tuple(
            torch.cdist(seen.flatten(-2), known.flatten(0, 1).flatten(1).float()).unflatten(-1, known.shape[:2])
            for seen, known in zip(looks, (self.patterns, self.colours), strict=True)
        )
