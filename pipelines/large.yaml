# The method at its authors' scale, for a GPU: DINOv2's patches are the latent, and transformers read them.
extends: [robot]
threads: 8
resources: {memory_gb: 8.0}
features:
  backbone: {kind: dinov2, weights: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056, size: 224}
  views: 6
timing: {context: 3}
policy: {steps: 6000, batch: 128, learning_rate: 0.001, weight_decay: 0.2, width: 256, depth: 4, noise: 0.15, flow_steps: 6}
world_model: {steps: 2400, batch: 32, learning_rate: 0.001, width: 384, depth: 6, unroll: 2}
value: {steps: 1000, batch: 128, learning_rate: 0.001}
planner: {candidates: 8, horizon: 4}
