"""Load MuJoCo so that it draws without a screen."""

import os
import sys
from contextlib import suppress
from importlib import import_module

from foresightil.errors import ForesightError


def load_mujoco(extra: str) -> None:
    """Before anything imports it. `extra` is the one that brings it for the simulator in use."""
    # MuJoCo and Mesa read these once, when they load.
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # on pictures this small, Mesa's threads cost more than they save
    load_triton_first()
    try:
        import_module("mujoco")
    except ImportError as error:
        raise ForesightError(
            f"The simulator cannot be loaded: {error}. Install the `{extra}` extra: `uv pip install '.[{extra}]'`."
        ) from None
    except (AttributeError, OSError, RuntimeError) as error:
        raise no_opengl(error) from None


def load_triton_first() -> None:
    """torch loads Triton on demand. Loaded after Mesa, it takes Mesa's LLVM for its own, and the process crashes."""
    with suppress(ImportError):
        import_module("triton")


def no_opengl(error: Exception) -> ForesightError:
    backend = os.environ.get("MUJOCO_GL", "")
    return ForesightError(
        f"The simulator's cameras need OpenGL, which did not start with MUJOCO_GL={backend}: {error}\n"
        "On Debian or Ubuntu, run `apt install libegl1 libgl1 libgl1-mesa-dri` and leave MUJOCO_GL unset. "
        "No GPU or screen is needed."
    )
