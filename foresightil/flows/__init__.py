"""Prefect flows over the pipeline: parallel runs on Dask, and the scheduled refresh."""

import os

LOOPBACK = "127.0.0.1"

# Before any module here imports Prefect, which reports to its makers from its first import on.
os.environ.update(
    DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false"
)
