title: What do other colours do to a Push-T controller that was not trained on them?
variants:
  as trained: {}
  as trained, policy alone: {mode: policy}
  goal recoloured: {tested_in: pusht-goal-recoloured, authors: 0.43}
  goal recoloured, policy alone: {tested_in: pusht-goal-recoloured, mode: policy}
  block recoloured: {tested_in: pusht-block-recoloured, authors: 0.65}
  block recoloured, policy alone: {tested_in: pusht-block-recoloured, mode: policy}
