title: Which model holds the planner back?
authors_planner: true
episodes: 50
variants:
  as learned: {}
  true coverage: {parts: [true-coverage]}
  true dynamics: {parts: [true-dynamics]}
  both: {parts: [true-dynamics, true-coverage]}
