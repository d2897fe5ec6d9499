title: Does planning lift every kind of policy?
episodes: 50
variants:
  flow: {mode: policy, settings: {policy: {kind: flow}}}
  flow, planned: {settings: {policy: {kind: flow}}}
  diffusion: {mode: policy, settings: {policy: {kind: diffusion}}}
  diffusion, planned: {settings: {policy: {kind: diffusion}}}
  VQ-BeT: {mode: policy, settings: {policy: &vqbet {kind: vqbet, steps: 4000, depth: 2, noise: 0.06}}, authors: 0.55}
  VQ-BeT, planned: {settings: {policy: *vqbet, planner: {candidates: 50}}, authors: 0.61}
