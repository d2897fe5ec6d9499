"""A ROS 2 bag's folder, or one MCAP or SQLite file by itself. Each is one episode."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from ruamel.yaml import YAML, YAMLError

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.reader import Reader, natural
from foresightil.sources.ros.messages import COMPRESSED, RAW
from foresightil.sources.ros.pictures import bag_camera
from foresightil.sources.ros.roles import roles
from foresightil.sources.ros.storage import journal
from foresightil.sources.ros.topics import TASK_TOPICS, Bag
from foresightil.sources.ros.vectors import bag_vectors
from foresightil.sources.ros.videos import times_file, video_files, videos_beside
from foresightil.sources.streams import Camera, Recording
from foresightil.sources.yam.layout import EXPORTED, layout

METADATA, HEADING = "metadata.yaml", "rosbag2_bagfile_information"
STORAGE = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


class RosBag(Reader):
    title = "ROS 2 bag or MCAP"

    @staticmethod
    def recognises(path: Path) -> bool:
        if path.is_file():
            return True
        if not (metadata := path / METADATA).exists():
            # The recorder names its files after their folder, and writes the metadata last.
            stored = [file.name.partition(".")[0].rpartition("_")[0] for file in _storage_files(path)]
            return set(stored) == {path.name}
        if metadata.is_symlink() or not metadata.is_file():  # not opened before it is checked
            return bool(_storage_files(path))
        with metadata.open("rb") as file:
            start = file.read(4096)
        return HEADING.encode() in start or (not start and bool(_storage_files(path)))

    def files(self, episode: str) -> list[Path]:
        videos, own = self._videos(), [*self.path.iterdir()] if self.path.is_dir() else [self.path, journal(self.path)]
        return [*own, *videos, *map(times_file, videos)]

    def read(self, episode: str) -> Recording:
        paths, metadata = self._metadata() if self.path.is_dir() else ([self.path], {})
        for path in paths:
            if journal(path).exists():
                self.inside(journal(path))
        bag = Bag([self.inside(path) for path in paths])
        if not (vectors := bag_vectors(bag)):
            unread = f"; these types are not read: {', '.join(sorted(bag.skipped_types))}" * bool(bag.skipped_types)
            faults = (topic.fault for topic in bag.topics.values() if topic.fault)
            raise BrokenEpisodeError(next(faults, f"it has no joint states or commands{unread}"))

        main = {
            key: vector for key, vector in vectors.items() if key in bag.topics or key.rpartition(".")[0] not in vectors
        }
        state, action = layout(vectors, EXPORTED) or roles(main)
        cameras, absent = self._cameras(bag)
        findings = bag.findings + [t.fault for t in bag.topics.values() if t.fault and t.first is None]
        if isinstance(declared := metadata.get("message_count"), int) and declared > bag.count:
            findings.append(f"messages were lost: {METADATA} says {declared}, and the bag holds {bag.count}")
        custom = metadata.get("custom_data") or {}
        return Recording(
            # Velocities and efforts must not turn a state that is plain into a question.
            vectors=vectors if state or len(main) > 2 else main,
            cameras=cameras,
            absent=absent,
            state=state,
            action=action,
            task=bag.task or next((custom[key] for key in TASK_TOPICS if isinstance(custom.get(key), str)), None),
            findings=findings,
        )

    def _metadata(self) -> tuple[list[Path], dict[str, Any]]:
        if not (self.path / METADATA).exists():
            raise BrokenEpisodeError(f"it is cut off: it has no {METADATA}; `ros2 bag reindex` can make one")
        try:
            metadata = YAML(typ="safe").load(self.inside(self.path / METADATA).read_bytes())[HEADING]
            # Early versions put the folder's name first. Either kind of slash may follow it.
            names = [PureWindowsPath(name).name for name in metadata["relative_file_paths"]]
        except YAMLError, KeyError, TypeError:
            raise BrokenEpisodeError(f"its {METADATA} is cut off or damaged") from None
        paths, present = [self.path / name for name in dict.fromkeys(names)], _storage_files(self.path)
        if len(paths) == len(present) and not any(path.exists() for path in paths):
            return present, metadata  # renamed, or unpacked by hand
        return paths, metadata

    def _videos(self) -> list[Path]:
        if self.path.is_dir():
            return video_files(self.path)
        # Videos beside several lone files could belong to any of them.
        folder = self.path.parent
        videos = video_files(folder) if self.boundary.holds(folder) else []
        return videos if videos and len(_storage_files(folder)) == 1 else []

    def _cameras(self, bag: Bag) -> tuple[dict[str, Camera], dict[str, str]]:
        folder = self.path if self.path.is_dir() else self.path.parent
        makers: dict[str, Callable[[], Camera | None]] = {**videos_beside(bag, folder, self._videos(), self.inside)}
        for name, topic in bag.topics.items():
            if topic.channel.type in (*RAW, *COMPRESSED):
                makers[name] = partial(bag_camera, bag, topic)
        cameras, absent = {}, {}
        for name, make in sorted(makers.items()):
            try:
                # A camera that was recorded both raw and compressed is one camera.
                if name.removesuffix("/compressed") not in cameras and (camera := make()):
                    cameras[name] = camera
            except BrokenEpisodeError as error:
                absent[name] = str(error)
        return cameras, absent


def _storage_files(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.name.lower().endswith(STORAGE) and path.name[0] != ".")
    return sorted(found, key=lambda path: natural(path.name))
