"""See that the store has some episodes: from the dataset that is here, from their sources, or from a DVC remote."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from foresightil.errors import BrokenEpisodeError, ForesightError, SourceError
from foresightil.pipeline.dvc_repo import past_datasets
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore, convert_episodes
from foresightil.store.refill import local_dataset, refill
from foresightil.store.source_list import SourceList, SourceRecord
from foresightil.workers import Spread
from foresightil.workspace import Workspace

IDS_SHOWN = 3


def supply_episodes(
    workspace: Workspace, store: EpisodeStore, episodes: Sequence[EpisodeUse], spread: Spread | None = None
) -> int:
    """Returns how many had to be converted."""
    missing = [episode for episode in episodes if episode not in store]
    # All of it, since the dataset is about to be replaced and may be this machine's only copy.
    refill(workspace.store, local_dataset(workspace))
    sources, converted, causes = SourceList(workspace), 0, dict[str, tuple[str, str]]()
    for label, record in sources.records().items():
        listed = {episode.id for episode in sources.shared(label)} if missing else set()
        if wanted := [episode for episode in missing if episode.id in listed and episode not in store]:
            try:
                converted += _convert(sources, label, record, store, wanted, spread)
                cause = "Its copy here does not hold them."
            except SourceError as error:
                cause = str(error)
            causes |= {episode.id: (label, cause) for episode in wanted}
    missing, trouble = [episode for episode in missing if episode not in store], ""
    try:
        for open_file in past_datasets(workspace) if missing else ():
            with suppress(FileNotFoundError):
                refill(workspace.store, open_file, {f"{store.key}/{episode.entry}" for episode in missing})
            if not (missing := [episode for episode in missing if episode not in store]):
                break
    except ForesightError as error:
        trouble = f"\n  {error}"
    if missing:
        raise _missing(missing, causes, trouble)
    return converted


def _convert(
    sources: SourceList,
    label: str,
    record: SourceRecord,
    store: EpisodeStore,
    wanted: Sequence[EpisodeUse],
    spread: Spread | None,
) -> int:
    source = sources.open(label, record)
    sources.listing(label, record)
    try:
        workers = sources.workspace.settings.threads
        return convert_episodes(source, sources.reading(record), sources.seen(label), store, wanted, workers, spread)
    except BrokenEpisodeError as error:
        sources.forget(label)
        raise SourceError(f"An episode is no longer as it was listed: {error}. Run again.") from None


def _missing(missing: Sequence[EpisodeUse], causes: dict[str, tuple[str, str]], trouble: str) -> SourceError:
    counts = Counter(causes.get(episode.id, ("a source that was dropped", "")) for episode in missing)
    lines = "".join(f"\n  {count} of {label}. {cause}" for (label, cause), count in counts.items())
    ids = ", ".join(episode.id for episode in missing[:IDS_SHOWN]) + ", ..." * (len(missing) > IDS_SHOWN)
    return SourceError(
        f"Nothing is trained while listed episodes are missing. These are not in the store ({ids}):{lines}{trouble}\n"
        "Tell where the source is with `foresightil add PATH`; or have whoever added it run, commit and `dvc push`, "
        "then `git pull` here; or leave them out with `foresightil exclude`, or by deleting data/sources/LABEL.yaml."
    )
