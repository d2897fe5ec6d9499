"""What a LeRobot dataset's `meta` folder claims. Only info.json has to be there."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.lerobot.tables import opened

type Record = dict[str, Any]

READABLE = "v2.0, v2.1 and v3.0"
_DEPTH_NAME = re.compile(r"depths?($|[./]|_map|_image)", re.IGNORECASE)
_FIELD = re.compile(r"\{(\w+)(?::0(\d)d)?\}")


class Metadata:
    def __init__(self, root: Path, inside: Callable[[Path], Path]) -> None:
        self._folder, self._inside = root / "meta", inside
        self.info = self._read_info()
        self.version = _major_version(self.info)
        self.fps = fps if (fps := number(self.info.get("fps"))) and fps > 0 else None
        self.features = {key: _record(each) for key, each in _record(self.info.get("features")).items()}
        self.damaged: list[str] = []
        """The names of the files that could not be read."""
        self.episodes = self._indexed("episode_index", "episodes.jsonl", "episodes/**/*.parquet")
        tasks = self._indexed("task_index", "tasks.jsonl", "tasks.parquet")
        # pandas saves the text as the table's index, under a name that depends on LeRobot's version.
        self.tasks = {index: first_text(each.get("task", list(each.values()))) for index, each in tasks.items()}

    @property
    def cameras(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.get("dtype") in ("video", "image")]

    def is_depth(self, key: str) -> bool:
        feature = self.features.get(key, {})
        details = _record(feature.get("video_info")) | _record(feature.get("info"))
        return bool(details.get("is_depth_map") or details.get("video.is_depth_map") or _DEPTH_NAME.search(key))

    def names(self, key: str, width: int) -> tuple[str, ...] | None:
        names = tuple(_flattened(self.features.get(key, {}).get("names")))
        return names if len(names) == width else None

    def path(self, template: str, episode: int, key: str | None = None) -> str:
        """Where `data_path` or `video_path` puts an episode. `str.format` would let a template reach attributes."""
        record, prefix = self.episodes.get(episode, {}), f"videos/{key}" if key else "data"
        chunk = episode // (number(self.info.get("chunks_size")) or 1000)
        numbers: Record = {"episode_index": episode, "episode_chunk": chunk}
        numbers |= {name: record.get(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}

        def filled(field: re.Match[str]) -> str:
            if (value := number(numbers.get(field[1]))) is not None:
                return str(int(value)).zfill(int(field[2] or 0))
            return key if key and field[1] == "video_key" else field[0]

        return _FIELD.sub(filled, str(self.info.get(template) or ""))

    def file(self, episode: int, prefix: str) -> tuple[int, int] | None:
        """The chunk and number of the shared file that holds an episode's `data`, or its `videos/<camera>`."""
        chunk, file = (self.claim(episode, f"{prefix}/{name}") for name in ("chunk_index", "file_index"))
        return None if chunk is None or file is None else (int(chunk), int(file))

    def claim(self, episode: int, name: str) -> float | None:
        return number(self.episodes.get(episode, {}).get(name))

    def _read_info(self) -> Record:
        if not (path := self._inside(self._folder / "info.json")).exists():
            return {"codebase_version": "v1"}  # which kept it in meta_data
        try:
            return _record(json.loads(path.read_bytes()))
        except ValueError as error:
            raise BrokenEpisodeError(f"meta/info.json is not valid JSON ({error})") from None

    def _indexed(self, by: str, lines: str, tables: str) -> dict[int, Record]:
        """An upgrade may leave the files of both versions, and then the declared one's count."""
        paths = [*self._folder.glob(lines), *sorted(self._folder.glob(tables))]
        if self.version == 2:
            paths.reverse()
        records = (record for path in paths if not path.name.startswith(".") for record in self._records(path))
        return {int(index): record for record in records if (index := number(record.get(by))) is not None}

    def _records(self, path: Path) -> Iterator[Record]:
        try:
            if self._inside(path).suffix == ".parquet":
                with opened(path) as file:
                    wanted = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                    yield from file.read(wanted, use_threads=False).to_pylist()
                return
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # a killed recorder leaves half a line
                    yield _record(json.loads(line))
        except BrokenEpisodeError:
            self.damaged.append(path.relative_to(self._folder.parent).as_posix())


def number(value: Any) -> float | None:
    try:
        value = float(value[0] if isinstance(value, list) and len(value) == 1 else value)
    except TypeError, ValueError:
        return None
    return value if math.isfinite(value) else None


def first_text(value: Any) -> str | None:
    return next(filter(None, _flattened(value)), None)


def _record(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def _flattened(names: Any) -> Iterator[str]:
    """Names come as a list, as lists under headings, or as a position for each name."""
    if isinstance(names, dict):
        are_positions = all(isinstance(position, int) for position in names.values())
        names = sorted(names, key=names.__getitem__) if are_positions else list(names.values())
    if isinstance(names, str):
        yield names
    elif isinstance(names, list):
        for each in names:
            yield from _flattened(each)


def _major_version(info: Record) -> int | None:
    """None where none is declared: the files' names then tell."""
    declared = str(info.get("codebase_version") or "")[:20]
    major = int(found[1]) if (found := re.match(r"[vV]?(\d+)", declared)) else None
    if major == 1:
        raise BrokenEpisodeError(
            f"it is in LeRobot's format {declared}, and only {READABLE} are read; upgrade it with "
            "convert_dataset_v1_to_v2.py from LeRobot 0.3 or earlier"
        )
    if major and major > 3:
        raise BrokenEpisodeError(
            f"it is in LeRobot's format {declared}, and only {READABLE} are read; update ForesightIL"
        )
    if info.get("storage_format") == "lance":
        raise BrokenEpisodeError("it is stored in Lance tables; save it as parquet and mp4, LeRobot's default")
    return major
