# LIBERO Goal, from LIBERO's HDF5 files. The cameras get the names that openpi's LIBERO client sends.
extends: [arm]
simulator: libero-goal
source:
  cameras: [image=obs/agentview_rgb, wrist_image=obs/eye_in_hand_rgb]
  fps: 20
# No dataset.fps: the copies on the Hub declare 10 Hz, and resampling would repeat each of their moves.
timing: {chunk: 0.8, execute: 0.4, stride: 0.4}
features: {every: 0.1}
encoder: {batch: 32}
# An episode costs 2 to 6 seconds of a core.
rollouts: {episodes: 30}
gate: {episodes: 20}
evaluation: {episodes: 50}
