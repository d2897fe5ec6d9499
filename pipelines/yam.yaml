# Two YAM arms as the vendor's recorder writes them: left joints and gripper, then right, in radians with the grippers
# from 0 to 1; cameras top, left_wrist and right_wrist. Chunks are 20 steps at 30 Hz.
extends: robot
dataset:
  fps: 30
timing: {chunk: 0.67, execute: 0.67, stride: 0.67}
features: {every: 0.17}
encoder: {keypoints: 16}
planner: {candidates: 8, horizon: 4}
