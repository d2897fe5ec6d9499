title: How many chunks should the planner look ahead?
authors_planner: true
variants:
  1: {settings: {planner: {horizon: 1}}, authors: 0.785}
  2: {settings: {planner: {horizon: 2}}}
  3: {authors: 0.809}
  4: {settings: {planner: {horizon: 4}}}
  5: {settings: {planner: {horizon: 5}}, authors: 0.817}
