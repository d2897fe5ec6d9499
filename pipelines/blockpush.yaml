# Block Pushing, rebuilt in MuJoCo, from one camera and the pusher's position. Actions are moves, not positions.
simulator: blockpush
source:
  fps: 10
dataset:
  fps: 10
# A cube slips off a round pusher within a few steps, so it decides often.
timing: {chunk: 0.8, execute: 0.2, stride: 0.4}
encoder: {redraw: spots, contacts: true, keypoints: 12, steps: 2000, batch: 32, learning_rate: 0.006}
# Its last move is all that tells it which zone it was heading for, so its history stays sharp.
policy: {steps: 9000, width: 160, weight_decay: 0.05, noise: 0.02, history_noise: 0.05, flow_steps: 3}
rollouts: {episodes: 150}
world_model: {steps: 2500, width: 128, weight_decay: 0.02}
value: {discount: 0.96}
planner: {candidates: 16, horizon: 7, temperature: 0.6}
gate: {episodes: 30}
