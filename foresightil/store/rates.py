"""Whether a source's actions still mean the same once its rows are repeated or skipped."""

from collections import Counter
from collections.abc import Iterable

from foresightil.errors import SourceError
from foresightil.sources.fit import value_names
from foresightil.sources.listed import ListedEpisode
from foresightil.spec import RobotSpec

SHOWN = 4


def require_resamplable(name: str, episodes: Iterable[ListedEpisode], robot: RobotSpec) -> None:
    """Most episodes decide for all, since one short or still episode can look like anything."""
    resampled = [episode.resampled for episode in episodes if episode.resampled and episode.moving]
    doubtful = [each for each in resampled if each.untracked]
    if 2 * len(doubtful) <= len(resampled):
        return
    fps = Counter(each.fps for each in doubtful).most_common(1)[0][0]
    columns = Counter(column for each in doubtful for column in each.untracked)
    names = [value_names(robot)[robot.state_size + at] for at, _ in columns.most_common()]
    cause = "it has no state to show that its actions are positions"
    if robot.state_size:
        cause = f"its state does not follow {', '.join(names[:SHOWN])}{', ...' * (len(names) > SHOWN)}"
    raise SourceError(
        f"{name} is at {fps:g} Hz, and would be resampled to {robot.fps:g} Hz, but {cause}.\n"
        "If its actions are moves for each step, repeating or dropping rows would change how far the robot goes. Keep "
        f"it at its own rate: in a workspace of its own, or with dataset.fps={fps:g} if the other sources allow it.\n"
        "If they are velocities or positions, which mean the same at any rate, add it with --resample."
    )
