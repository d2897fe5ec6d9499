title: Which model holds the planner back?
authors_planner: true
episodes: 50
settings: {planner: {candidates: 16}} # each is a simulator to step and draw
variants:
  as learned: {}
  true coverage: {parts: [true-coverage]}
  true dynamics: {parts: [true-dynamics]}
  both: {parts: [true-dynamics, true-coverage]}
