title: Does straightening make the value's embedding of an episode straighter?
authors_planner: true
episodes: 0
metrics: [value.held_out_turning, value.held_out_first_component]
figure: value.held_out_turning
variants:
  without straightening: {settings: {value: {straightening: 0.0}}, authors: 1.152}
  with straightening: {settings: {value: {straightening: 0.1}}, authors: 1.067}
