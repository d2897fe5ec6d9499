"""Compare a live observation with training: swapped cameras, swapped colours, a wrong unit."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foresightil.models.encoder import Encoder
from foresightil.models.familiar import Familiar, Looks
from foresightil.spec import STATE

FAR = 2
"""A state value this many times its range beyond it is not of the robot that was recorded."""
BETTER, FITS, UNFAMILIAR = 2.0, 1.5, 2.0
"""A mistake is plain when undoing it brings the observation `BETTER` times as near, and to within `FITS` of the usual
distance. A changed scene is far from training either way."""
UNITS = {
    math.pi / 180: "degrees where training had radians",
    180 / math.pi: "radians where training had degrees",
    1e-2: "100 times too large, as per cent for a share",
    1e2: "100 times too small, as a share for per cent",
    1e-3: "millimetres where training had metres",
    1e3: "metres where training had millimetres",
}
SHOWN = 4


@dataclass(frozen=True)
class Checkup:
    faults: list[str]
    """Plain mistakes, which a controller refuses."""
    notes: list[str]
    """What is unlike training, but may be meant."""
    distances: dict[str, float]
    """By key, from the nearest training sample. Training's own frames stay within 1."""


@torch.inference_mode()
def check(encoder: Encoder, observation: Mapping[str, np.ndarray]) -> Checkup:
    familiar, cameras = encoder.familiar, list(encoder.config.spec.cameras)
    faults: dict[str, str] = {}
    distances: dict[str, float] = {}
    for number, key in enumerate(cameras):
        looks = Looks.of(encoder.backbone.resize(torch.from_numpy(np.array([observation[key]]))))
        pattern, colours = (each[:, 0] for each in familiar.view_distances(looks.miswired()))
        distances[key] = float(pattern[0, number].hypot(colours[0, number]).min() / familiar.usual_view[number])
        if mistakes := list(_view_mistakes(familiar, cameras, number, pattern, colours)):
            faults[key] = f"{key} {', and '.join(mistakes)}."
    if encoder.layout.state:
        state = continuous_state(encoder, observation[STATE])
        distances[STATE] = float(_nearest(familiar.state_gaps(state)) / familiar.usual_state)
        if fault := far_state(encoder, observation[STATE]) or unreachable_start(encoder, observation[STATE]):
            faults[STATE] = fault
        elif unit := _other_unit(familiar, state):
            faults[STATE] = f"{STATE} fits training far better in another unit: it seems to be {unit}."
    notes = [
        f"{key} is unlike anything in training ({distance:.1f} times the usual distance), and no mistake explains it."
        for key, distance in distances.items()
        if distance > UNFAMILIAR and key not in faults
    ]
    return Checkup(list(faults.values()), notes, distances)


@torch.inference_mode()
def far_state(encoder: Encoder, given: np.ndarray) -> str | None:
    familiar, state = encoder.familiar, continuous_state(encoder, given)
    far = (state - state.clamp(familiar.low, familiar.high)).abs()[0] > FAR * familiar.extent
    if not far.any():
        return None
    values = _listed(far, given, familiar.low, familiar.high, encoder.config.spec.state_names)
    cause = f"It seems to be {unit}." if (unit := _other_unit(familiar, state)) else "Check its units and its order."
    return f"{STATE} is far outside the training range: {values}. {cause}"


@torch.inference_mode()
def unreachable_start(encoder: Encoder, given: np.ndarray) -> str | None:
    limits, state = encoder.limits, continuous_state(encoder, given)
    if not (beyond := limits.out_of_reach(state)[0]).any():
        return None
    values = _listed(beyond, limits.pose(state)[0], limits.low, limits.high, encoder.config.spec.action_names)
    return (
        f"{STATE} is too far outside the demonstrated range to start without a jump: {values}. "
        "Move the robot nearer to where the demonstrations began, or check its units."
    )


def _view_mistakes(familiar: Familiar, cameras: list[str], own: int, pattern: Tensor, colours: Tensor) -> Iterator[str]:
    """Both distances are (as it is or undone, cameras, samples)."""
    placed = pattern.hypot(colours.amin(0)).amin(-1)
    turned, camera = divmod(int(placed.argmin()), len(cameras))
    if not _is_plain(placed[0, own], placed[turned, camera], familiar.usual_view[camera]):
        turned, camera = 0, own
    if camera != own:
        yield f"shows what {cameras[camera]} showed in training, so the cameras seem swapped"
    if turned:
        yield "is upside down beside training"
    as_rgb, as_bgr = colours[:, camera].amin(-1)
    if _is_plain(as_rgb, as_bgr, familiar.usual_colours[camera]):
        yield "has red and blue swapped beside training, as OpenCV's BGR is to RGB"


def _other_unit(familiar: Familiar, state: Tensor) -> str | None:
    """Each value may keep its own unit, since a gripper's seldom changes with the joints'."""
    as_given, factors = familiar.state_gaps(state), state.new_tensor(list(UNITS))
    rescaled = _nearest(familiar.state_gaps(factors[:, None] * state).minimum(as_given))
    distance, usual = _nearest(as_given)[0], familiar.usual_state
    is_plain = distance > UNFAMILIAR * usual and _is_plain(distance, rescaled.min(), usual)
    return list(UNITS.values())[int(rescaled.argmin())] if is_plain else None


def _is_plain(as_given: Tensor, undone: Tensor, usual: Tensor) -> bool:
    return bool(as_given > BETTER * undone and undone < FITS * usual < 2 * as_given)


def _nearest(gaps: Tensor) -> Tensor:
    return gaps.square().mean(-1).sqrt().amin(-1)


def continuous_state(encoder: Encoder, given: np.ndarray) -> Tensor:
    return encoder.state_rotations.continuous(encoder.familiar.low.new_tensor(given)[None])


def _listed(
    wrong: Tensor, values: Tensor | np.ndarray, low: Tensor, high: Tensor, names: tuple[str, ...] | None
) -> str:
    return "; ".join(
        f"{names[at] if names else f'value {at}'} is {values[at]:.4g}, and was {low[at]:.4g} to {high[at]:.4g}"
        for at in wrong.nonzero()[:SHOWN, 0].tolist()
    )
