"""Checks of settings that their schema cannot make, so that a mistake is named before any work starts."""

from collections.abc import Collection

from foresightil.settings import Settings
from foresightil.sim import require_fit, require_known, require_shared_task
from foresightil.spec import RobotSpec


def check_settings(settings: Settings, spec: RobotSpec | None = None, tasks: Collection[str] = ()) -> None:
    """`spec` and `tasks` are those of the demonstrations."""
    if settings.simulator:
        require_known(settings.simulator)
        if spec:
            require_fit(settings.simulator, spec)
        if tasks:
            require_shared_task(settings.simulator, tasks)
    if settings.device not in ("auto", "cpu"):
        from foresightil.models.device import pick_device  # imports torch

        pick_device(settings.device)
