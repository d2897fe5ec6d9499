"""How each episode reached each stage."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypedDict

from foresightil.bundle.lineage import Lineage


class Uses(TypedDict):
    used_by: list[str]
    """The stages that trained on it."""
    validated_by: list[str]
    """Those that only checked or calibrated on it."""
    influenced: list[str]
    """Those that it reached through another model, whether or not they also read it."""
    through: dict[str, list[str]]
    """For each of those, by which."""


class UseTable:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage, self._columns = lineage, list(_columns(lineage))

    def of_all(self) -> list[Uses]:
        """In the lineage's order. Episodes that were used alike share one object."""
        rows = zip(*(self._lineage.bits(mask) for *_, mask in self._columns), strict=True)
        return list(map(cache(self._uses), rows))

    def of(self, episode: str) -> Uses:
        number = list(self._lineage.episodes).index(episode)
        return self._uses([str(mask >> number & 1) for *_, mask in self._columns])

    def _uses(self, bits: Sequence[str]) -> Uses:
        uses = Uses(used_by=[], validated_by=[], influenced=[], through={})
        for (stage, how, _), bit in zip(self._columns, bits, strict=True):
            if bit == "0":
                continue
            if how == "used_by" or how == "validated_by":
                uses[how].append(stage)  # type: ignore[literal-required]
            else:
                uses["through"].setdefault(stage, []).append(how)
        uses["influenced"] = list(uses["through"])
        return uses


def had_a_part(uses: Uses) -> bool:
    return bool(uses["used_by"] or uses["validated_by"] or uses["influenced"])


def _columns(lineage: Lineage) -> Iterator[tuple[str, str, int]]:
    for stage, step in lineage.current.items():
        yield stage, "used_by", int(step.trained_on, 16)
        yield stage, "validated_by", int(step.validated_on, 16)
        yield from ((stage, route, mask) for route, mask in lineage.routes.get(stage, {}).items())
