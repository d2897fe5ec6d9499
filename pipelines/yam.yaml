# Two YAM arms as the vendor's recorder writes them: left joints and gripper, then right, in radians with the grippers
# from 0 to 1; cameras top, left_wrist and right_wrist. Its client executes 15 steps of a chunk of 20.
extends: [arm]
dataset:
  fps: 30
timing: {chunk: 0.67, execute: 0.5, stride: 0.5}
features: {every: 0.17}
# On the rig, spots found the small objects more often, and less noise seated the lid more often.
encoder: {redraw: spots, keypoints: 12, batch: 32, learning_rate: 0.006}
policy: {temperature: 0.1}
