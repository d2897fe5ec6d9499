"""The deployment in `pipelines/deployments/`, served by this process or run once."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError
from tzlocal import get_localzone_name

from foresightil.errors import SettingsError
from foresightil.flows.nightly import Night, nightly
from foresightil.flows.nightly_server import lasting_server
from foresightil.flows.prefect_api import prefect_api
from foresightil.params_file import TEMPLATES, read_yaml
from foresightil.progress import console
from foresightil.workspace import Workspace

DEFINITION = TEMPLATES / "pipelines" / "deployments" / "nightly.yaml"


def run_once(options: Mapping[str, Any]) -> Night:
    with prefect_api():
        state = nightly(**_parameters(options), return_state=True)
    if not isinstance(night := getattr(state.data, "result", None), Night):
        state.result()  # raises what ended it
    assert isinstance(night, Night)
    return night


def serve(workspace: Workspace, options: Mapping[str, Any], cron: str | None, timezone: str | None, port: int) -> None:
    """Until it is stopped, which pauses the schedule."""
    definition = _definition()
    schedule = _schedule(definition["schedules"][0]["cron"] if cron is None else cron, timezone)
    name = f"{definition['name']}-{options['repo'].replace('/', '-')}"
    with lasting_server(workspace, port), suppress(KeyboardInterrupt):
        runner = Runner(name, limit=1)
        runner.add_flow(
            nightly,
            name,
            schedules=[schedule],
            parameters=_parameters(options),
            description=definition["description"],
            tags=definition["tags"],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        console.print(f"Serving {nightly.name}/{name} at `{schedule.cron}`, {schedule.timezone} time. Ctrl-C stops.")
        asyncio.run(runner.start())


def _definition() -> dict[str, Any]:
    return read_yaml(DEFINITION)["deployments"][0]


def _parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    return _definition()["parameters"] | {key: value for key, value in options.items() if value is not None}


def _schedule(cron: str, timezone: str | None) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone or get_localzone_name() or "UTC")
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise SettingsError(f'--cron takes five fields, such as "0 2 * * *" for 02:00, not {cron!r}.') from None
        raise SettingsError(f"--timezone takes a name such as Europe/Paris or UTC, not {timezone!r}.") from None
