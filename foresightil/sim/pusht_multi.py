"""Push-T with a goal pose for each episode. The scene does not show it: a controller is given a picture of it."""

import cv2
import numpy as np

from foresightil.sim.pusht import PushT
from foresightil.sim.pusht_demonstrator import ARENA, CENTRE_OF_MASS, TOUCHING
from foresightil.spec import IMAGE, Observation

GOAL_CENTRES = (156, 356)
"""Of the block's mass, along each axis. The pusher has room on every side of such a goal."""
GOAL_OUTLINE = (0, 170, 0)


class MultiGoalPushT(PushT):
    goal_colour = None
    demonstrations = 1000

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 2])
        centre, angle = complex(*rng.uniform(*GOAL_CENTRES, 2)), rng.uniform(-np.pi, np.pi)
        origin = centre - CENTRE_OF_MASS * np.exp(1j * angle)
        super().__init__(seed, (origin.real, origin.imag, angle))
        # As if someone had just solved it. The side is random, so it gives away nothing of this episode's way there.
        self._pusher_at_goal = centre + rng.choice(TOUCHING) * np.exp(1j * angle)

    def goal(self) -> Observation:
        twin = MultiGoalPushT(0)
        twin._place(twin.env.block, *self.env.goal_pose)
        twin._place(twin.env.agent, self._pusher_at_goal.real, self._pusher_at_goal.imag)
        return {IMAGE: twin.observe()[IMAGE]}

    def picture(self, size: int) -> np.ndarray:
        picture, goal = super().picture(size), self.env.get_goal_pose_body(self.env.goal_pose)
        corners = np.array([[*map(goal.local_to_world, shape.get_vertices())] for shape in self.env._block_shapes])
        return cv2.polylines(picture, [*(corners * size / ARENA).astype(np.int32)], True, GOAL_OUTLINE, 1, cv2.LINE_AA)
