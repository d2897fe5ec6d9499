# Push-T with smaller models and shorter training, for `foresightil demo`.
extends: pusht
encoder: {steps: 1000}
policy: {steps: 3000, distill_steps: 600}
rollouts: {episodes: 40}
world_model: {steps: 1500, width: 128}
value: {steps: 700}
planner: {candidates: 32, horizon: 4}
gate: {episodes: 30}
evaluation: {episodes: 80}
