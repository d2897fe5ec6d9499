"""A Gymnasium environment as a user might write it, with a switch for each mistake. Tests copy it into workspaces."""

import ctypes
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

print("imported")
with Path(__file__).with_name("imports.log").open("a") as log:
    log.write("imported\n")

NEAR = 0.06
TARGETS = {"left": (-0.5, 0.5), "right": (0.5, 0.5)}
POINT, PICTURE = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (32, 32, 3), np.uint8)
SPACES = {
    "env": spaces.Dict(pixels=PICTURE, agent_pos=POINT, secret=POINT),
    "nested": spaces.Dict(pixels=spaces.Dict(top=PICTURE, wrist=PICTURE), agent_pos=POINT),
    "lerobot": spaces.Dict({"observation.images.top": PICTURE, "observation.state": POINT}),
    "state": POINT,
    "pixels": PICTURE,
    "float": spaces.Box(0, 1, (32, 32, 3)),
    "channels_first": spaces.Box(0, 255, (3, 32, 32), np.uint8),
    "unknown": spaces.Dict(joints=POINT),
    "cell": spaces.Discrete(4),
}
unclosed = []


class Reach(gymnasium.Env):
    """A point is steered to a target. It reuses its buffers, and prints from Python and from C."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, sees="env", fault=None, says="is_success", tasks=(), render_mode=None):
        self.metadata = {} if fault == "rate" else self.metadata | {"tasks": tasks}
        self.observation_space, self.fault, self.says, self.render_mode = SPACES[sees], fault, says, render_mode
        self.action_space = spaces.Discrete(4) if fault == "discrete" else spaces.Box(-0.1, 0.1, (2,))
        self.point, self.image = np.zeros(2, np.float32), np.zeros((32, 32, 3), np.uint8)
        unclosed.append(self)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        np.random.RandomState(seed)  # takes no more than 32 bits
        rng = np.random.default_rng() if self.fault == "unseeded" else self.np_random
        self.point[:], self.target = (
            rng.uniform(-0.9, (0.9, -0.5)),
            np.array(TARGETS[(options or {}).get("task", "right")]),
        )
        return self.seen(self.point), {}

    def step(self, action):
        assert self.action_space.contains(action)
        print("stepping"), ctypes.CDLL(None).puts(b"stepping")
        if self.fault == "step":
            raise ZeroDivisionError("the physics broke")
        self.point[:] = np.nan if self.fault == "nan" else (self.point + action).clip(-1, 1)
        distance = np.linalg.norm(self.point - self.target)
        info = {"score": 1 - distance / 3} if self.says == "score" else {self.says: distance < NEAR}
        return self.seen(self.point), -distance, distance < NEAR, False, info

    def seen(self, point, space=None):
        if isinstance(space := space or self.observation_space, spaces.Dict):
            return {key: self.seen(point, part) for key, part in space.items()}
        if space is POINT:
            return point
        x, y = ((point + 1) * 13).astype(int)
        self.image[:] = 40
        self.image[y : y + 6, x : x + 6] = 255, 60, 0
        return self.image / 255 if self.fault == "float" else self.image

    def render(self):
        if self.fault == "render":
            raise RuntimeError("no display")
        return np.full((20, 40, 3), 200, np.uint8)

    def close(self):
        unclosed.remove(self)


class ScriptedReach(Reach):
    def demonstrator(self, rng, sloppy):
        return lambda: self.target - self.point + rng.normal(0, 0.2 if sloppy else 0.01, 2)


class GoalReach(ScriptedReach):
    def goal_observation(self):
        return {"pixels": self.seen(self.target, PICTURE)}


gymnasium.register("Reach-v0", Reach, max_episode_steps=24)
gymnasium.register("ScriptedReach-v0", ScriptedReach, max_episode_steps=24)
gymnasium.register("GoalReach-v0", GoalReach, max_episode_steps=24)
gymnasium.register("Endless-v0", Reach)
