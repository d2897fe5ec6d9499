title: How does the method compare with others that read the same latents?
authors_task: single-goal Push-T
authors_planner: true
keeps_timing: true
episodes: 50
variants:
  diffusion policy: {mode: policy, settings: {policy: {kind: diffusion}}, authors: 0.72}
  HIQL: {mode: policy, parts: [hiql]}
  HIQL with play data: {mode: policy, parts: [hiql-with-play], authors: 0.41}
  LDP: {mode: policy, parts: [ldp]}
  LDP with play data: {mode: policy, parts: [ldp-with-play], authors: 0.24}
  GPC: {parts: [gpc-reward], settings: {policy: {kind: diffusion}, planner: {candidates: 50, horizon: 4}}, authors: 0.72}
  the authors' planner: {settings: {policy: {kind: diffusion}}, authors: 0.81}
  ours: {as_in_workspace: true}
