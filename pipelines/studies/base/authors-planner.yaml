# The planner of the method's authors: the value of the last imagined state and nothing else, with play data.
timing: {chunk: 1.6, execute: 0.8, stride: 0.8}
planner:
  candidates: 32
  horizon: 3
  rank_by: terminal
  pessimism: 0.0
  arrival: 0.0
  success: 0.0
  impatience: 0.0
  persistence: 0.0
  follow: false
gate: {signal: error, accumulate: false}
