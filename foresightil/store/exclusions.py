"""Episodes that the user left out. Each has a file of its own, so that two people's exclusions always merge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pydantic import Field

from foresightil.errors import SourceError
from foresightil.files import require_format, write_json
from foresightil.settings import validate
from foresightil.sources.listed import REENCODED, Likeness, ListedEpisode
from foresightil.workspace import Workspace

FORMAT = 1


class Exclusion(Likeness):
    format: int = FORMAT
    why: str = Field(min_length=1, max_length=1000)
    within: float
    """An episode that is nearer than this is the same one, encoded again."""


class Exclusions:
    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.sources / "excluded"
        self._by_id: dict[str, Exclusion] = {}
        self._by_trace = defaultdict(list)
        for path in sorted(self.folder.glob("[!.]*.json")):
            self._by_id[path.stem] = exclusion = _read(path)
            self._by_trace[exclusion.trace].append(path.stem)

    def reason(self, episode: ListedEpisode) -> str | None:
        return next((self._by_id[key].why for key in self._matching(episode)), None)

    def exclude(self, episode: ListedEpisode, why: str, others: Iterable[ListedEpisode]) -> None:
        within = REENCODED
        if not episode.moving:
            # Different episodes of an arm at rest have one trace, and only their pictures tell them apart.
            within = min([within, *(episode.distance(other) / 2 for other in others if other.id != episode.id)])
        values = {"why": why, "within": within, "trace": episode.trace, "sketch": episode.sketch}
        write_json(self.folder / f"{episode.id}.json", validate(Exclusion, values, "these options").model_dump())

    def carry_over(self, before: Mapping[str, ListedEpisode], now: Sequence[ListedEpisode]) -> None:
        """Exclude the episodes whose earlier selves, by name, are excluded."""
        for episode in now:
            if (old := before.get(episode.name)) and old.id != episode.id and (why := self.reason(old)):
                self.exclude(episode, why, now)

    def include(self, episode: ListedEpisode) -> None:
        for key in self._matching(episode):
            (self.folder / f"{key}.json").unlink(missing_ok=True)

    def _matching(self, episode: ListedEpisode) -> list[str]:
        near = self._by_trace.get(episode.trace, [])
        alike = [key for key in near if self._by_id[key].distance(episode) < self._by_id[key].within]
        return [episode.id] * (episode.id in self._by_id) + alike


def _read(path: Path) -> Exclusion:
    try:
        exclusion = Exclusion.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValueError:
        raise SourceError(f"data/sources/excluded/{path.name} is damaged. Restore it from git, or delete it.") from None
    require_format(exclusion.format, FORMAT, path.name)
    return exclusion
