"""Pick the hardware, and the precision that suits it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from foresightil.errors import SettingsError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def pick_device(name: str | torch.device | None = None) -> torch.device:
    usable = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name in (None, "auto"):
        return torch.device(next(kind for kind, count in usable.items() if count))
    kind, _, index = str(name).partition(":")
    if not (index or "0").isdigit() or int(index or 0) >= usable.get(kind, 0):
        choices = ", ".join(kind for kind, count in usable.items() if count)
        raise SettingsError(f"device: this machine has no {str(name)!r}. Choose auto, {choices}.")
    return torch.device(str(name))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return _is_recent_gpu(device)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@cache
def _is_recent_gpu(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) >= (8, 0)


def half_precision(device: torch.device, kind: torch.dtype) -> AbstractContextManager[object]:
    """On CUDA only, and uncached, as a CUDA graph needs it."""
    usable = device.type == "cuda" and (kind == torch.float16 or has_bfloat16(device))
    return torch.autocast("cuda", kind, cache_enabled=False) if usable else nullcontext()


def prepare_process(threads: int) -> None:
    """Set up a process of our own for repeatable, fast work. A controller never calls this in its user's process."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.deterministic = True
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which `repeatable` needs, before CUDA starts
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every large tensor goes back to the kernel and is faulted in again, which can double a step's time.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On CUDA, attention's gradients are otherwise summed in any order."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def random_state(device: torch.device) -> list[torch.Tensor]:
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def set_random_state(device: torch.device, state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(state[1], device)
