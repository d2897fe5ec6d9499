"""Undo what a client did to a camera's frames on the way: resizing, and padding with black."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F

from foresightil.errors import ObservationError
from foresightil.spec import SAME_SHAPE, stretch

SIDES = 16, 8192
BLACK = 8
"""Padding is 0, or near it after compression."""
MAX_ENLARGED = 512
"""A larger frame is a better camera's own, not an enlargement."""


def as_in_training(key: str, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The same view as in training. It may stay at another size, since the encoder shrinks it anyway."""
    if image.shape[:2] == size:
        return image
    if not SIDES[0] <= min(image.shape[:2]) <= max(image.shape[:2]) <= SIDES[1]:
        raise ObservationError(f"{key!r} has shape {image.shape}. A side must be {SIDES[0]} to {SIDES[1]} pixels.")
    view = _unpadded(key, image, size)
    if view.shape[0] <= size[0] or max(view.shape[:2]) > MAX_ENLARGED:
        return view
    # Shrinking an enlargement would blur it a second time. Solving for the original does not.
    rows, columns = (_undoing(small, large) for small, large in zip(size, view.shape[:2], strict=True))
    pixels = rows @ torch.from_numpy(view.astype(np.float32)).flatten(1)
    pixels = (pixels.unflatten(1, (-1, 3)).mT @ columns.T).mT
    return pixels.round_().clamp_(0, 255).byte().contiguous().numpy()


def _unpadded(key: str, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    # As openpi's `resize_with_pad` rounds.
    ratio = max(size[0] / image.shape[0], size[1] / image.shape[1])
    height, width = (int(side / ratio) for side in size)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    bars = image[:top], image[top + height :], image[:, :left], image[:, left + width :]
    # Another library may round a bar's inner edge the other way.
    if max(bar.mean() if bar.size else 0 for bar in bars) <= BLACK:
        return image[top : top + height, left : left + width]
    if stretch(image.shape[:2], size) <= SAME_SHAPE:
        return image
    raise ObservationError(
        f"{key!r} is {image.shape[0]} x {image.shape[1]} and training saw {size[0]} x {size[1]}, so it was cropped or "
        "stretched. Send the whole frame: as it is, resized, or padded with black."
    )


@lru_cache(maxsize=16)
def _undoing(small: int, large: int) -> torch.Tensor:
    """The least-squares inverse of a bilinear enlargement."""
    return torch.linalg.pinv(F.interpolate(torch.eye(small)[None], large, mode="linear")[0].T)
