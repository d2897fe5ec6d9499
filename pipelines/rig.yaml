# The yam recipe, with the simulated two-arm rig to record and evaluate in.
extends: [yam]
simulator: rig
