# The pipeline. Outputs persist because each stage replaces its own in one step: a failed run leaves the last ones whole.
stages:
  scan:
    desc: Lists the episodes and fingerprints the code and the trials, which DVC cannot see for itself.
    cmd: foresightil stage scan
    always_changed: true
    outs:
      - data/scan: {persist: true, cache: false}

  convert:
    desc: Makes a LeRobot v3.0 dataset of the episodes in use.
    cmd: foresightil stage convert
    deps:
      - data/scan/code/convert
      - data/scan/episodes.json
    params: [threads, dataset]
    outs:
      - data/catalog.parquet: {persist: true}
      - data/lerobot: {persist: true}

  features:
    desc: Runs the frozen backbone on episodes that the store lacks.
    cmd: foresightil stage features
    deps:
      - data/scan/code/features
      - data/catalog.parquet
    params: [threads, device, dataset, features]
    outs:
      - data/features.json: {persist: true}

  encoder:
    desc: Learns keypoints from the features.
    cmd: foresightil stage encoder
    deps:
      - data/scan/code/encoder
      - data/features.json
    params: [seed, threads, device, features, timing, encoder]
    outs:
      - data/models/encoder: {persist: true}

  latents:
    desc: Encodes every episode.
    cmd: foresightil stage latents
    deps:
      - data/scan/code/latents
      - data/features.json
      - data/models/encoder
    params: [threads, device]
    outs:
      - data/latents: {persist: true}

  policy:
    desc: Flow matching over action chunks, distilled into a flow map.
    cmd: foresightil stage policy
    deps:
      - data/scan/code/policy
      - data/latents
      - data/models/encoder
    params: [seed, threads, device, goals, policy]
    outs:
      - data/models/policy: {persist: true}

  rollouts:
    desc: Runs the policy in the simulator, if there is one, as play data.
    cmd: foresightil stage rollouts
    deps:
      - data/scan/code/rollouts
      - data/models/encoder
      - data/models/policy
    params: [seed, threads, device, simulator, rollouts]
    outs:
      - data/rollouts: {persist: true}

  world_model:
    desc: An ensemble of latent dynamics.
    cmd: foresightil stage world_model
    deps:
      - data/scan/code/world_model
      - data/latents
      - data/rollouts
      - data/models/encoder
    params: [seed, threads, device, world_model]
    outs:
      - data/models/world_model: {persist: true}

  value:
    desc: The distance to a goal image.
    cmd: foresightil stage value
    deps:
      - data/scan/code/value
      - data/latents
      - data/models/encoder
    params: [seed, threads, device, goals, value]
    outs:
      - data/models/value: {persist: true}

  uncertainty:
    desc: Predicts the world model's error.
    cmd: foresightil stage uncertainty
    deps:
      - data/scan/code/uncertainty
      - data/latents
      - data/rollouts
      - data/models/encoder
      - data/models/world_model
    params: [seed, threads, device, uncertainty]
    outs:
      - data/models/uncertainty: {persist: true}

  practice:
    desc: Runs the planner in the simulator, if there is one, to learn from its outcomes.
    cmd: foresightil stage practice
    deps:
      - data/scan/code/practice
      - data/models/encoder
      - data/models/policy
      - data/models/world_model
      - data/models/value
    params: [seed, threads, device, simulator, planner, practice]
    outs:
      - data/practice: {persist: true}

  outcome:
    desc: Learns how soon an episode succeeds, from all that have a success flag.
    cmd: foresightil stage outcome
    deps:
      - data/scan/code/outcome
      - data/latents
      - data/rollouts
      - data/practice
      - data/models/encoder
      - data/models/policy
    params: [seed, threads, device, goals, outcome]
    outs:
      - data/models/outcome: {persist: true}

  benefit:
    desc: Predicts by how much a search would beat the policy's proposal.
    cmd: foresightil stage benefit
    deps:
      - data/scan/code/benefit
      - data/latents
      - data/rollouts
      - data/practice
      - data/models/encoder
      - data/models/policy
      - data/models/world_model
      - data/models/value
      - data/models/outcome
    params: [seed, threads, device, goals, planner, benefit]
    outs:
      - data/models/benefit: {persist: true}

  calibrate:
    desc: Sets the gate's threshold and picks the default mode.
    cmd: foresightil stage calibrate
    deps:
      - data/scan/code/calibrate
      - data/latents
      - data/models/encoder
      - data/models/policy
      - data/models/world_model
      - data/models/value
      - data/models/uncertainty
      - data/models/outcome
      - data/models/benefit
    params: [seed, threads, device, simulator, goals, planner, gate]
    outs:
      - data/models/calibrate: {persist: true}

  bundle:
    desc: Gathers everything that a controller needs, with its lineage.
    cmd: foresightil stage bundle
    deps:
      - data/scan/code/bundle
      - data/catalog.parquet
      - data/models/encoder
      - data/models/policy
      - data/models/world_model
      - data/models/value
      - data/models/uncertainty
      - data/models/outcome
      - data/models/benefit
      - data/models/calibrate
      - data/latents
    params: [named_goals]
    outs:
      - data/bundle: {persist: true}

  evaluate:
    desc: Compares the three modes in the simulator, if there is one.
    cmd: foresightil stage evaluate
    deps:
      - data/scan/code/evaluate
      - data/bundle
    params: [threads, device, simulator, evaluation]
    outs:
      - data/reports/evaluation: {persist: true}

  decoder:
    desc: Draws latents for people. No controller needs it.
    cmd: foresightil stage decoder
    deps:
      - data/scan/code/decoder
      - data/features.json
      - data/latents
      - data/models/encoder
    params: [seed, threads, device, decoder]
    outs:
      - data/models/decoder: {persist: true}

  report:
    desc: One page that shows whether to trust the bundle.
    cmd: foresightil stage report
    deps:
      - data/scan/code/report
      - data/scan/trials
      - data/catalog.parquet
      - data/features.json
      - data/latents
      - data/bundle
      - data/reports/evaluation
      - data/models/decoder
    params: [threads, device, simulator, goals]
    outs:
      - data/reports/report.html: {persist: true}

metrics:
  - data/models/encoder/metrics.json
  - data/models/policy/metrics.json
  - data/models/world_model/metrics.json
  - data/models/value/metrics.json
  - data/models/uncertainty/metrics.json
  - data/models/outcome/metrics.json
  - data/models/benefit/metrics.json
  - data/models/calibrate/metrics.json
  - data/reports/evaluation/metrics.json
  - data/models/decoder/metrics.json

plots:
  - data/models/encoder/plots/metrics: {x: step}
  - data/models/policy/plots/metrics: {x: step}
  - data/models/world_model/plots/metrics: {x: step}
  - data/models/value/plots/metrics: {x: step}
  - data/models/uncertainty/plots/metrics: {x: step}
  - data/models/benefit/plots/metrics: {x: step}
