# Push-T from images and the pusher's position. The rest of a recorded state is the block's pose, which stays unseen.
simulator: pusht
source:
  state: ["state[0:2]"]
  fps: 10
dataset:
  fps: 10
