"""Block Pushing, rebuilt in MuJoCo: push two cubes into two zones, in either order and either way round."""

from foresightil.sim.opengl import load_mujoco

load_mujoco("blockpush")
