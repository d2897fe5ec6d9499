# What the arms' recipes share. It was tuned on the simulated rig.
extends: [robot]
features: {relight: 0.35}
encoder: {steps: 2500, keypoints: 8}
policy:
  steps: 3000
  weight_decay: 0.05 # more makes it less exact at a grasp
  components: 72
  noise: 0.06
  history_noise: 5.0 # so much that it ignores its history, and cannot copy its last move in place of looking
  flow_steps: 6
  temperature: 0.3
world_model: {steps: 2000}
# A task of several stages lasts dozens of strides, and a lower discount makes its first half look flat.
value: {discount: 0.96}
planner: {candidates: 8, horizon: 4, temperature: 0.5}
