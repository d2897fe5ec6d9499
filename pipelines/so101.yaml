# An SO-101 as `lerobot-record` writes it: five joints and a gripper, each with a position target, and any cameras.
# The units are the recording's own, degrees or -100 to 100; the robot must use the same.
extends: [arm]
source:
  state: [observation.state]
  action: [action]
dataset:
  fps: 30
timing: {chunk: 1.0, execute: 0.5, stride: 0.5}
features: {every: 0.17}
