"""A ROS 2 bag or an MCAP file."""

from pathlib import Path

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Recording


class RosBag(Reader):
    title = "ROS 2 bag or MCAP"

    @staticmethod
    def recognises(path: Path) -> bool:
        return path.is_file()

    def files(self, episode: str) -> list[Path]:
        return [self.path]

    def read(self, episode: str) -> Recording:
        raise BrokenEpisodeError("its format cannot be read yet")
