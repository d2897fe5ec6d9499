title: Does the uncertainty head find the worst quarter of the world model's errors?
authors_planner: true
episodes: 0
metrics: [uncertainty.held_out_auroc]
figure: uncertainty.held_out_auroc
variants:
  with play data: {authors: 0.907}
  demonstrations alone: {settings: {rollouts: {episodes: 0}}}
