"""Pictures of a MuJoCo model, from one OpenGL context for the whole process."""

import atexit
import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import mujoco
import numpy as np

from foresightil.sim.opengl import no_opengl

UNUSED_EFFECTS = ("SHADOW", "REFLECTION", "SKYBOX", "HAZE", "FOG")


@dataclass(frozen=True)
class Lighting:
    """Of the model's one lamp."""

    direction: np.ndarray
    direct: np.ndarray
    ambient: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        around, slant = rng.uniform(0, 2 * math.pi), rng.uniform(0.2, 1.0)
        warmth, green = rng.uniform(-0.12, 0.12), rng.uniform(-0.04, 0.04)
        colour = rng.uniform(0.75, 1.15) * np.array([1 + warmth, 1 + green, 1 - warmth])
        direction = np.array([slant * math.cos(around), slant * math.sin(around), -1]) / math.hypot(slant, 1)
        return cls(direction, direct=0.55 * colour, ambient=0.45 * colour)


class Cameras:
    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        try:
            self.gl = mujoco.GLContext(1, 1)
            self.gl.make_current()
            self.context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # each backend fails in its own way
            raise no_opengl(error) from None
        # Left to the end of the interpreter, they would be freed after OpenGL has gone, and complain.
        atexit.register(self._free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.scene, self.options = mujoco.MjvScene(self.model, self.model.ngeom + 10), mujoco.MjvOption()
        for effect in UNUSED_EFFECTS:
            self.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False
        self.camera = mujoco.MjvCamera()
        self.camera.type = mujoco.mjtCamera.mjCAMERA_FIXED

    def take(self, data: mujoco.MjData, lighting: Lighting, camera: str, height: int, width: int) -> np.ndarray:
        self.gl.make_current()
        if (height, width) != (self.context.offHeight, self.context.offWidth):
            mujoco.mjr_resizeOffscreen(width, height, self.context)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.camera.fixedcamid = self.model.camera(camera).id
        mujoco.mj_camlight(self.model, data)
        mujoco.mjv_updateScene(
            self.model, data, self.options, None, self.camera, mujoco.mjtCatBit.mjCAT_ALL, self.scene
        )
        lamp = self.scene.lights[0]
        lamp.dir, lamp.diffuse, lamp.ambient = lighting.direction, lighting.direct, lighting.ambient
        frame, pixels = mujoco.MjrRect(0, 0, width, height), np.empty((height, width, 3), np.uint8)
        mujoco.mjr_render(frame, self.scene, self.context)
        mujoco.mjr_readPixels(pixels, None, frame, self.context)
        return pixels[::-1].copy()

    def _free(self) -> None:
        self.gl.make_current()
        self.context.free()
        self.gl.free()


@cache
def shared_cameras(model: mujoco.MjModel) -> Cameras:
    return Cameras(model)
