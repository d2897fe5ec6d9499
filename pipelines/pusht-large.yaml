# Push-T with the large recipe's models.
extends: [large]
simulator: pusht
source:
  state: ["state[0:2]"]
  fps: 10
dataset:
  fps: 10
