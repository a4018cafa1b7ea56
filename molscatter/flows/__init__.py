"""Recipes, and the Prefect flows that carry them out."""

import os

# Prefect reads these as it is imported, and only this package imports it.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
