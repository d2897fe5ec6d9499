title: How many candidates should the planner draw?
authors_planner: true
variants:
  1: {settings: {planner: {candidates: 1}}, authors: 0.719}
  2: {settings: {planner: {candidates: 2}}}
  4: {settings: {planner: {candidates: 4}}}
  8: {settings: {planner: {candidates: 8}}}
  16: {settings: {planner: {candidates: 16}}}
  32: {authors: 0.810}
  64: {settings: {planner: {candidates: 64}}, authors: 0.787}
