# Push-T with smaller models and shorter training, for `foresightil demo`.
extends: [pusht]
encoder: {steps: 1200}
policy: {steps: 3500, distill_steps: 600}
rollouts: {episodes: 40}
world_model: {steps: 2500, rollout_share: 0.2}
value: {steps: 700}
planner: {candidates: 24, horizon: 6}
benefit: {searches: 1200}
gate: {episodes: 30}
evaluation: {episodes: 80}
