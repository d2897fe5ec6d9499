title: What does each share of planned decisions gain, and cost?
authors_task: multi-goal Push-T
figure: max_coverage
timed: true
variants:
  p = 0: {mode: policy, authors: 0.59}
  p = 0.3: {mode: gated, settings: {gate: {fraction: 0.3}}, authors: 0.68}
  p = 0.3, at random: {mode: gated, settings: {gate: {fraction: 0.3, signal: random, accumulate: false}}}
  p = 0.5: {mode: gated, settings: {gate: {fraction: 0.5}}, authors: 0.70}
  p = 0.5, at random: {mode: gated, settings: {gate: {fraction: 0.5, signal: random, accumulate: false}}}
  p = 1: {authors: 0.74}
