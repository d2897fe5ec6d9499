"""LIBERO Goal: ten tasks for a Panda arm at one table."""

from foresightil.sim.libero.loading import load_libero

load_libero()
