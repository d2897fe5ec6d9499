"""Push-T in colours that training never saw. The physics and the starts are the same."""

import numpy as np
import pygame

from foresightil.sim.pusht import PushT


class RecolouredGoal(PushT):
    goal_colour = "LightSalmon"


class RecolouredBlock(PushT):
    """Each episode's block has a colour of its own."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        colour = pygame.Color(*np.random.default_rng([seed, 3]).integers(256, size=3).tolist())
        for shape in self.env._block_shapes:
            shape.color = colour
