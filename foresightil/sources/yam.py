"""An episode of the YAM recorder."""

from pathlib import Path

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Recording


class Yam(Reader):
    title = "YAM recorder"

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / "write_complete.flag").exists()

    def files(self, episode: str) -> list[Path]:
        return [self.path]

    def read(self, episode: str) -> Recording:
        raise BrokenEpisodeError("its format cannot be read yet")
