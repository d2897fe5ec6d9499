# Push-T with shorter training, for `foresightil demo`.
extends: pusht
encoder: {steps: 1000}
policy: {steps: 2500, distill_steps: 600}
rollouts: {episodes: 40}
world_model: {steps: 1500}
value: {steps: 700}
gate: {episodes: 20}
evaluation: {episodes: 60}
