"""Turn robot demonstrations into a controller that looks ahead."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foresightil.errors import ForesightError

if TYPE_CHECKING:
    from foresightil.control.controller import Controller
    from foresightil.control.decider import Decision

__all__ = ["Controller", "Decision", "ForesightError"]

_LAZY = {"Controller": "foresightil.control.controller", "Decision": "foresightil.control.decider"}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `foresightil --help` should not pay.
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
