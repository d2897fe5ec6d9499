title: Which goal value ranks the candidates best?
authors_planner: true
variants:
  latent MSE, 32 candidates: {parts: [latent-mse], authors: 0.76}
  temporal regression, 32 candidates: {parts: [temporal-regression], authors: 0.77}
  metric temporal regression, 32 candidates: {parts: [metric-temporal-regression], authors: 0.80}
  VIP, 32 candidates: {settings: {value: {straightening: 0.0}}, authors: 0.79}
  VIP with straightening, 32 candidates: {authors: 0.81}
  latent MSE, 16 candidates: {parts: [latent-mse], settings: {planner: {candidates: 16}}}
  temporal regression, 16 candidates: {parts: [temporal-regression], settings: {planner: {candidates: 16}}}
  metric temporal regression, 16 candidates: {parts: [metric-temporal-regression], settings: {planner: {candidates: 16}}}
  VIP, 16 candidates: {settings: {value: {straightening: 0.0}, planner: {candidates: 16}}}
  VIP with straightening, 16 candidates: {settings: {planner: {candidates: 16}}}
  latent MSE, 4 candidates: {parts: [latent-mse], settings: {planner: {candidates: 4}}}
  temporal regression, 4 candidates: {parts: [temporal-regression], settings: {planner: {candidates: 4}}}
  metric temporal regression, 4 candidates: {parts: [metric-temporal-regression], settings: {planner: {candidates: 4}}}
  VIP, 4 candidates: {settings: {value: {straightening: 0.0}, planner: {candidates: 4}}}
  VIP with straightening, 4 candidates: {settings: {planner: {candidates: 4}}}
