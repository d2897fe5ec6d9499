# Block Pushing, rebuilt in MuJoCo, from one camera and the pusher's position. Actions are moves, not positions.
simulator: blockpush
source:
  fps: 10
dataset:
  fps: 10
