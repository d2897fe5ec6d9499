# Push-T with longer training, and with the planner's own episodes to learn outcomes from. With simulator=null it uses the
# demonstrations and nothing else.
extends: [pusht]
encoder: {steps: 5000, stillness: 1.3}
policy: {steps: 8000, distill_steps: 1500}
rollouts: {episodes: 600}
world_model: {width: 128, steps: 8000, rollout_share: 0.5}
planner: {horizon: 9}
practice: {episodes: 300}
outcome: {steps: 2500}
benefit: {searches: 6000, steps: 800, width: 64}
gate: {fraction: 0.25, episodes: 100}
