"""The registered readers. Each is named with its markers, so that only a format that may be there is loaded."""

from importlib import import_module
from pathlib import Path

from foresightil.sources.reader import Reader

HDF5 = ("*.hdf5", "*.h5", "*.hdf")
# Module, class and markers. "/pattern" matches inside a folder; any other pattern, a file's name. The first match wins.
READERS: list[tuple[str, str, tuple[str, ...]]] = [
    ("foresightil.sources.lerobot.reader", "LeRobot", ("/meta/info.json", "/meta_data/info.json")),
    ("foresightil.sources.diffusion.reader", "DiffusionZarr", ("/meta/episode_ends", "/replay_buffer.zarr", "*.zip")),
    ("foresightil.sources.hdf5.droid", "Droid", ("/trajectory.h5",)),
    ("foresightil.sources.hdf5.robomimic", "Robomimic", HDF5),
    ("foresightil.sources.hdf5.aloha", "Aloha", HDF5),
    ("foresightil.sources.yam.reader", "Yam", ("/*.npy", "/write_complete.flag")),
    ("foresightil.sources.ros.reader", "RosBag", ("/metadata.yaml", "/*_0.mcap*", "/*_0.db3*", "*.mcap", "*.db3")),
    ("foresightil.sources.gello.reader", "Gello", ("/*.pkl",)),
    ("foresightil.sources.recorded.reader", "Recorded", ("/foresightil-episode.json",)),
]
KNOWN = (
    "LeRobot, Diffusion Policy zarr, robomimic, LIBERO, Isaac Lab, ALOHA, DROID, YAM, ROS 2 bag, MCAP, GELLO "
    "or a controller's own recordings"
)


def reader_for(path: Path) -> type[Reader] | None:
    is_folder = path.is_dir()
    for module, name, markers in READERS:
        if is_folder:
            marked = any(next(path.glob(marker[1:]), None) for marker in markers if marker[0] == "/")
        else:
            marked = any(path.match(marker, case_sensitive=False) for marker in markers if marker[0] != "/")
        if marked and (reader := getattr(import_module(module), name)).recognises(path):
            return reader
    return None
