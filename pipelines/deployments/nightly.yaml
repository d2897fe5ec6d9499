# The Prefect deployment, in the layout of a prefect.yaml. `foresightil schedule` serves it, and its options override this.
# `prefect deploy` takes it too, given a process work pool and the parameters `workspace` and `repo`.
deployments:
  - name: nightly
    description: Retrains when the sources have grown, and publishes the bundle if it is no worse than the last one.
    entrypoint: foresightil.flows.nightly.nightly
    tags: [foresightil]
    schedules:
      - cron: "0 2 * * *"
    parameters:
      public: false
      dataset: null # a Hub id for the LeRobot dataset
      error_tolerance: null # null: as for `publish --if-no-worse`
      score_tolerance: null
      rest_seconds: 30 # for which no source may have changed, before training begins
      scheduler: null # a Dask scheduler's address; null: local workers
      workers: null
