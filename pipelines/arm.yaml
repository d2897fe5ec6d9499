# What the arms' recipes share. It was tuned on the simulated rig.
extends: robot
features: {relight: 0.35}
encoder: {steps: 2500, keypoints: 8}
# With so much noise on its history the policy ignores it, and cannot copy its last move in place of looking.
policy: {steps: 4000, noise: 0.03, history_noise: 5.0, temperature: 0.3, flow_steps: 6}
world_model: {steps: 2000}
# A task of several stages lasts dozens of strides, and a lower discount makes its first half look flat.
value: {discount: 0.96}
planner: {candidates: 8, horizon: 4, temperature: 0.5}
