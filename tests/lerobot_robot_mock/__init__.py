"""A LeRobot robot with Push-T behind it. It lists y before x, has a spare sensor, and notes its actions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from lerobot.robots import Robot, RobotConfig

from foresightil.sim.pusht import PushT
from foresightil.spec import IMAGE, STATE

START = 3


@RobotConfig.register_subclass("mock_pusher")
@dataclass
class MockPusherConfig(RobotConfig):
    log: Path = Path("actions.json")


class MockPusher(Robot):
    config_class, name = MockPusherConfig, "mock_pusher"
    action_features: ClassVar = {"y.pos": float, "x.pos": float}
    observation_features: ClassVar = {"belt.vel": float, **action_features, "top": (96, 96, 3)}
    is_connected, is_calibrated = False, True

    def __init__(self, config):
        super().__init__(config)
        self.log, self.world, self.actions = config.log, PushT(START), []

    def connect(self, calibrate=True):
        self.is_connected = True

    def calibrate(self):
        """It has nothing to set up."""

    configure = calibrate

    def get_observation(self):
        seen = self.world.observe()
        x, y = seen[STATE].tolist()
        return {"belt.vel": 0.0, "y.pos": y, "x.pos": x, "top": seen[IMAGE]}

    def send_action(self, action):
        self.actions.append([action["x.pos"], action["y.pos"]])
        self.world.step(np.array(self.actions[-1], np.float32))
        return action

    def disconnect(self):
        self.is_connected = False
        self.log.write_text(json.dumps(self.actions))
