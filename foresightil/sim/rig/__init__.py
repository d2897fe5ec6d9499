"""Two arms at a table, in MuJoCo: put two objects in a pot, then the lid on."""

from foresightil.sim.opengl import load_mujoco

load_mujoco("rig")
