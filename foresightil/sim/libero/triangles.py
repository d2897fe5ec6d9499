"""Which of a mesh's triangles can colour a pixel."""

import math

import numba
import numpy as np

SAMPLES = ((0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875))
"""Where in a pixel Mesa's fourfold antialiasing looks."""
SLACK = 0.01
"""Pixels. Mesa rounds a corner by up to 1/512."""
NEAR = 0.02
"""Metres from the camera, within which a triangle may be cut, and rounding errors grow."""
LARGE = 64
"""Pixels around a triangle, beyond which searching them costs more than drawing it."""


@numba.njit(cache=True)
def mark_visible(
    vertices: np.ndarray, faces: np.ndarray, projection: np.ndarray, window: np.ndarray, front: float, marks: np.ndarray
) -> None:
    """Mark each face that may cover a sample in `window` (left, bottom, right, top) while it faces the camera.

    `projection` takes a vertex to its column and row, each times its depth, and its depth. `front` is 1, or -1 in a
    mirror, where a face's corners run the other way round.
    """
    points = np.empty((len(vertices), 3))
    for index in range(len(vertices)):
        x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        for axis in range(3):
            row = projection[axis]
            points[index, axis] = row[0] * x + row[1] * y + row[2] * z + row[3]
        if points[index, 2] > NEAR:
            points[index, 0] /= points[index, 2]
            points[index, 1] /= points[index, 2]

    for index in range(len(faces)):
        a, b, c = faces[index, 0], faces[index, 1], faces[index, 2]
        if min(points[a, 2], points[b, 2], points[c, 2]) <= NEAR:
            marks[index] |= max(points[a, 2], points[b, 2], points[c, 2]) > 0
            continue
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        left, right = max(min(ax, bx, cx) - SLACK, window[0]), min(max(ax, bx, cx) + SLACK, window[2])
        bottom, top = max(min(ay, by, cy) - SLACK, window[1]), min(max(ay, by, cy) + SLACK, window[3])
        if left > right or bottom > top:
            continue
        if (right - left) * (top - bottom) > LARGE:
            marks[index] = True
            continue
        for across, up in SAMPLES:
            for column in range(math.ceil(left - across), math.floor(right - across) + 1):
                for line in range(math.ceil(bottom - up), math.floor(top - up) + 1):
                    x, y = column + across, line + up
                    marks[index] |= (
                        _is_inside(bx - ax, by - ay, x - ax, y - ay, front)
                        and _is_inside(cx - bx, cy - by, x - bx, y - by, front)
                        and _is_inside(ax - cx, ay - cy, x - cx, y - cy, front)
                    )


@numba.njit(cache=True)
def _is_inside(edge_x: float, edge_y: float, x: float, y: float, front: float) -> bool:
    """Of a point, measured from the edge's start. The allowance bounds what moving either end by SLACK could do."""
    return front * (edge_x * y - edge_y * x) >= -SLACK * (abs(x) + abs(y) + abs(x - edge_x) + abs(y - edge_y) + SLACK)
