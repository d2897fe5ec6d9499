# What the arms' recipes share. It was tuned on the simulated rig.
extends: robot
features: {relight: 0.35}
encoder: {steps: 2500, keypoints: 8}
# With so much noise on its history the policy ignores it, and cannot copy its last move in place of looking.
policy: {steps: 4000, noise: 0.03, history_noise: 5.0, temperature: 0.3}
world_model: {steps: 2000}
planner: {candidates: 8, horizon: 4}
