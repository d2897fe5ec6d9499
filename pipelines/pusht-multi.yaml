# Push-T with a goal pose for each episode, given to the controller as a picture.
simulator: pusht-multi
goals: per_episode
source:
  state: ["state[0:2]"]
  fps: 10
dataset:
  fps: 10
encoder: {redraw: spots, keypoints: 16, steps: 2500, batch: 32, learning_rate: 0.006}
policy: {steps: 7000, distill_steps: 600, weight_decay: 0.05, noise: 0.03}
rollouts: {episodes: 100}
world_model: {steps: 2500, weight_decay: 0.02, rollout_share: 0.1}
value: {steps: 2500}
planner: {candidates: 32, horizon: 4, pessimism: 0.5}
gate: {episodes: 60}
