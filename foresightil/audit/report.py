"""All that a bundle or a checkpoint says of how it was made."""

from collections import Counter
from typing import Any

from foresightil.audit.subject import Subject
from foresightil.audit.uses import Uses, UseTable, had_a_part
from foresightil.bundle.lineage import MASKS, Lineage

SHOWN = ("id", "source", "hash", "role", "task", "split", "frames")


def report(subject: Subject) -> dict[str, Any]:
    lineage, inventory, publication = subject.lineage, subject.inventory, subject.publication
    episodes = [episode | uses for episode, uses in episodes_of(subject)]
    sources = {episode["source"] for episode in episodes}
    return {
        **identity(subject),
        "episodes": episodes,
        "sources": {label: source for label, source in inventory.sources.items() if label in sources},
        "stages": {lineage.steps[key].stage: _stage(lineage, key) for key in lineage.in_use},
        "specialists": _specialists(subject),
        "ancestors": [_stage(lineage, key) for key in lineage.steps if key not in lineage.in_use],
        "seed": lineage.settings["seed"],
        "settings": lineage.settings,
        "backbone": lineage.current["features"].backbone,
        "results": subject.results,
        "dataset": publication.dataset if publication else None,
    }


def episodes_of(subject: Subject) -> list[tuple[dict[str, Any], Uses]]:
    """All of a bundle's. Of a checkpoint's, those that had a part in it."""
    return [
        ({key: episode[key] for key in SHOWN}, uses)  # type: ignore[literal-required]
        for episode, uses in zip(subject.inventory.episodes, UseTable(subject.lineage).of_all(), strict=True)
        if subject.bundle or had_a_part(uses)
    ]


def identity(subject: Subject) -> dict[str, str]:
    return {"kind": subject.kind, "id": subject.id, "location": subject.title}


def _specialists(subject: Subject) -> dict[str, Any]:
    """Each learned from the policy stage's episodes of its task."""
    if not ((step := subject.lineage.current.get("policy")) and step.specialists):
        return {}
    trained_on = set(subject.lineage.ids(step, "trained_on"))
    counts = Counter(episode["task"] for episode in subject.inventory.episodes if episode["id"] in trained_on)
    pairs = zip(step.specialists.items(), sorted(counts), strict=False)
    return {name: {"task": task, "weights": weights, "trained_on": counts[task]} for (name, weights), task in pairs}


def _stage(lineage: Lineage, key: str) -> dict[str, Any]:
    step = lineage.steps[key]
    routes = lineage.routes.get(step.stage, {}) if key in lineage.in_use else {}
    return {
        "hash": key,
        "weights": step.weights,
        **step.model_dump(exclude={*MASKS, "files", "backbone"}),
        "trained_on": int(step.trained_on, 16).bit_count(),
        "validated_on": int(step.validated_on, 16).bit_count(),
        "through": {route: mask.bit_count() for route, mask in routes.items()},
    }
