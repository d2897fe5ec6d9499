"""Which episodes a model trains on, and which it is checked on."""

from collections.abc import Sequence
from dataclasses import dataclass

from foresightil.store.catalog import EpisodeUse

MIN_HELD_OUT = 5
FOLDS = 3


@dataclass(frozen=True)
class Split:
    folder: str
    """Where this split's model is kept, within its stage's folder."""
    train: list[str]
    unseen: list[str]

    @property
    def kept(self) -> bool:
        return self.folder == "."

    def label(self, model: str) -> str:
        return model if self.kept else f"{model}, {self.folder.replace('-', ' ')}"


def splits(episodes: Sequence[EpisodeUse], enough_held_out: bool | None = None) -> list[Split]:
    """First the split of the model that is kept.

    If too few demonstrations are held out to check it on, folds follow: models that are trained only to be checked,
    each on the episodes that it left out, so that every episode is unseen once.
    """
    train = [episode.id for episode in episodes if episode.split == "train"]
    held_out = [episode for episode in episodes if episode.split == "held_out"]
    if enough_held_out is None:
        enough_held_out = sum(episode.role == "expert" for episode in held_out) >= MIN_HELD_OUT
    if enough_held_out:
        return [Split(".", train, [episode.id for episode in held_out])]
    # Dealt out like cards, demonstrations first, so that every fold gets some whatever else is in `episodes`.
    deck = [episode.id for episode in sorted(episodes, key=lambda episode: (episode.role, episode.split))]
    hands = [deck[fold::FOLDS] for fold in range(FOLDS)]
    folds = [Split(f"fold-{n}", sorted(set(train) - set(hand)), hand) for n, hand in enumerate(hands, 1)]
    return [Split(".", train, []), *folds]


def unseen(parts: Sequence[Split]) -> list[str]:
    return [episode for split in parts for episode in split.unseen]
