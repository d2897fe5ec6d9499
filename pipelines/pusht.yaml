# Push-T from images and the pusher's position. The rest of a recorded state is the block's pose, which stays unseen.
simulator: pusht
source:
  state: ["state[0:2]"]
  fps: 10
dataset:
  fps: 10
# Success turns on the last two units of 512, so it sees the block steadily, aims at the exact goal and decides often.
timing: {execute: 0.4, stride: 0.4}
encoder: {redraw: spots, stillness: 1.0, keypoints: 16, steps: 2500, batch: 32, learning_rate: 0.006}
policy: {aim: 0.12, width: 128, steps: 6000, distill_steps: 900, weight_decay: 0.3, noise: 0.025, history_noise: 0.25}
world_model: {width: 96, steps: 5000, weight_decay: 0.03, rollout_share: 0.4}
value: {width: 64, discount: 0.92}
planner: {candidates: 32, horizon: 7, pessimism: 0.5, impatience: 40.0, persistence: 0.64, follow: true}
gate: {accumulate: true, episodes: 100}
