"""Pictures that carry their own number, and a source's episodes as `add` understands them."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np

from foresightil.params_file import recipe_settings
from foresightil.pipeline.intake import add_source
from foresightil.sources.pictures import as_rgb
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

BITS = 8


def painted(number, size=(32, 48)):
    """The number in binary across the lower half, under a red band, so that a flip or swapped colours show too."""
    picture = np.zeros((*size, 3), np.uint8)
    picture[: size[0] // 2] = 220, 30, 30
    picture[size[0] // 2 :] = 255 * (number >> (np.arange(size[1]) * BITS // size[1]) & 1)[:, None]
    return picture


def number_in(picture):
    height, width = picture.shape[:2]
    red, _, blue = picture[height // 4, width // 2]
    assert red > 150 and blue < 100, "upside down, or red and blue are swapped"
    columns = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
    return int((picture[3 * height // 4, columns, 1] > 127) @ 2 ** np.arange(BITS))


def write_mp4(path, pictures, fps=30, crf=18):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=fps, options={"crf": str(crf), "threads": "1"})
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")))
        container.mux(stream.encode())


def read_source(path, **options):
    """Add `path` to a new workspace. Each of the result's `episodes` is its listing with the rows to be converted."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.create(Path(folder), recipe_settings("robot"))
        added, sources = add_source(workspace, path, options), SourceList(workspace)
        reading, episodes = sources.reading(added.record), []
        for listed, found in zip(added.episodes, sources.open(added.label, added.record).episodes, strict=True):
            episodes.append(shown := SimpleNamespace(**dict(listed)))
            if not listed.broken:
                episode = reading.episode(found)
                shown.state, shown.action = episode.state, episode.action
                shown.pictures = {camera: [*map(as_rgb, episode.pictures(camera))] for camera in episode.picks}
    return SimpleNamespace(robot=added.robot, mapping=added.record.mapping, record=added.record, episodes=episodes)
