# Push-T with smaller models and shorter training, for `foresightil demo`. So briefly trained, it does worse with the
# pusht recipe's stillness and aiming.
simulator: pusht
source:
  state: ["state[0:2]"]
  fps: 10
dataset:
  fps: 10
encoder: {steps: 1000}
policy: {steps: 3000, distill_steps: 600}
rollouts: {episodes: 40}
world_model: {steps: 2000, width: 128, weight_decay: 0.01, rollout_share: 0.1}
value: {steps: 700}
planner: {candidates: 32, horizon: 4, pessimism: 1.0}
outcome: {steps: 400}
benefit: {searches: 1200}
gate: {episodes: 40}
evaluation: {episodes: 120}
