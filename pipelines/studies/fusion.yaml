title: Specialists, their fusion, or one policy for all tasks?
# For a workspace with several tasks.
authors_task: LIBERO Goal
figure: success
variants:
  specialists, each on its own task: {mode: policy, settings: {policy: {specialists: true}}, authors: 0.54}
  one policy for all tasks: {mode: policy, settings: {policy: {specialists: false}}, authors: 0.70}
  the specialists' fusion: {settings: {policy: {specialists: true}}, authors: 0.73}
