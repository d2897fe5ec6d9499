recipe: pusht # what this workspace was made from
seed: 0
simulator: pusht # null trains as for a real robot
goals: per_task # per_episode: each has its own goal
named_goals: {} # from `goal add`, as NAME: EPISODE:FRAME
device: auto # auto, cpu, cuda or mps
threads: 2 # for training; results depend on it in their last digits
store: data/store # converted episodes, features and past models
resources: # no result depends on these
  memory_gb: 2.0 # training data beyond this is read from disk as it is needed
  simulators: null # processes; null: one a core, as memory allows
  checkpoint_seconds: 30.0 # the most training that a stopped run loses
source: # what `add` assumes where no option says otherwise
  cameras: null # arrays to use as cameras; null: all, []: none
  state: ['state[0:2]'] # arrays or slices such as state[0:2], joined in order
  action: null
  fps: 10.0 # for sources that record no rate
  colours: null # for JPEGs that record no colour order
dataset:
  fps: 10.0 # every source is resampled to it; null: the first's
  crf: null # H.264 quality, lower is better; null: by frame size
  held_out: 0.07 # share of episodes that no model trains on
features:
  backbone:
    kind: resnet # resnet: keypoints; dinov2: patches, transformers
    weights: timm/resnet18.a1_in1k # Hub id or folder: timm's ResNet, transformers' DINOv2
    revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf
    stages: 0 # ResNet stages to run after its stem
    size: 96 # frames are resized to this square
  every: 0.2 # seconds between encoded frames; keypoints between are interpolated
  views: 3 # the frame as it is, and shifted copies
  relight: 0.0 # how far the copies' brightness and tint vary
timing:
  chunk: 1.6 # seconds of actions that the policy predicts
  execute: 0.4 # seconds of them that run before the next decision
  stride: 0.4 # seconds that one world model step covers
  context: 2 # frames that the models see, one stride apart
encoder:
  steps: 2500 # optimiser steps
  batch: 32
  learning_rate: 0.006
  weight_decay: 0.01
  keypoints: 16 # per camera
  width: 32
  redraw: spots # spots keeps keypoints on objects, off the robot
  contacts: false # adds each keypoint's offset from the robot, for small objects
  stillness: 1.0 # weight of keeping keypoints still while their objects rest
  directions: 10 # with stillness, the steadiest that are kept, per camera
  channels: 64 # kept of each DINOv2 patch, for which nothing is trained
policy:
  steps: 6000 # optimiser steps
  batch: 256
  learning_rate: 0.003
  weight_decay: 0.3
  kind: flow # flow, diffusion or vqbet
  width: 128
  depth: 3 # residual blocks
  components: 48 # of a chunk's principal components, the most that are kept
  noise: 0.025 # added to the visual latent in training
  history_noise: 0.25 # added to earlier context frames, so that it cannot lean on them
  distill_steps: 900 # optimiser steps for the flow map
  flow_steps: 1 # 1 distils the flow into a flow map; more keep it as it is
  hindsight: 0.5 # with goals=per_episode, the share that are midway frames
  aim: 0.12 # above 0, it aims at the exact goal from within this share of the scene
  specialists: false # one policy for each task, fused by the planner
  temperature: 0.6 # of the policy's proposal
  sampler: ddim # for diffusion: ddim, or ddpm, which adds noise at every step
  sampler_steps: 10 # for diffusion: network evaluations per chunk
  codes: 16 # for vqbet: in each of its two codebooks
  quantiser_steps: 1000 # for vqbet: optimiser steps for the codebooks
rollouts:
  episodes: 200
  noise: 0.05 # added to the actions, as a share of their spread
world_model:
  steps: 5000 # optimiser steps
  batch: 256
  learning_rate: 0.006
  weight_decay: 0.03
  members: 3
  width: 96
  depth: 2 # residual blocks
  rollout_share: 0.4 # of each batch, when there are rollouts
  unroll: 1 # strides that its loss follows its own predictions for
value:
  steps: 1500 # optimiser steps
  batch: 256
  learning_rate: 0.002
  weight_decay: 0.01
  width: 64
  depth: 2 # residual blocks
  discount: 0.92 # per stride
  straightening: 0.1
uncertainty:
  steps: 400 # optimiser steps
  batch: 256
  learning_rate: 0.003
  weight_decay: 0.01
  width: 64
planner:
  candidates: 32
  horizon: 7 # in chunks
  temperature: 1.0 # of the candidates other than the policy's proposal
  pessimism: 0.5 # weight of the world models' disagreement against the value
  arrival: 6.0 # with policy.aim, the weight of being at the exact goal
  success: 4.0 # weight of what was learned from outcomes, if anything was
  impatience: 40.0 # weight of leaving places where the episode has lingered
  persistence: 0.64 # share of a candidate's noise that all its chunks have
  follow: true # the policy goes on with the last plan until the next is made
  rank_by: sum # the value at every imagined state, or the last
practice: # planned episodes in the simulator
  episodes: 0
  noise: 0.03 # added to the actions, as a share of their spread
outcome: # learns from episodes that have a success flag
  steps: 1200 # optimiser steps
  batch: 256
  learning_rate: 0.003
  weight_decay: 0.1
  width: 64
  depth: 2 # residual blocks
  discount: 0.93 # of a success, per stride before it
benefit: # learns where a search beats the proposal
  steps: 300 # optimiser steps
  batch: 256
  learning_rate: 0.003
  weight_decay: 0.3
  width: 32
  searches: 2000 # that are imagined, to learn from
gate:
  fraction: 0.3 # p, the share of decisions that plan
  signal: benefit # benefit of a search, error of the world model, or random
  accumulate: true # add the signal up from one plan to the next; suits planner.follow
  episodes: 100 # per closed-loop calibration round
evaluation:
  episodes: 100
  seed: 0 # picks the starts
  fractions: [] # more p for the report
decoder: # draws latents for the report
  steps: 1500 # optimiser steps
  batch: 64
  learning_rate: 0.02
  weight_decay: 0.01
  width: 128
  blobs: 16 # that draw what moves, per camera
  frames: 3000 # the most that it learns from
