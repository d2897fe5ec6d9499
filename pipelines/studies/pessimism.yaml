title: What keeps the planner from the world model's mistakes?
authors_planner: true
variants:
  policy alone: {mode: policy}
  neither: {settings: {rollouts: {episodes: 0}}}
  play data: {}
  pessimism: {settings: {rollouts: {episodes: 0}, planner: {pessimism: 1.0}}}
  both: {settings: {planner: {pessimism: 1.0}}}
  pessimism with no value: {parts: [no-value], settings: {rollouts: {episodes: 0}, planner: {pessimism: 1.0}}}
