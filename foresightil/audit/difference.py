"""What differs between two bundles or checkpoints."""

from collections.abc import Callable, Mapping
from typing import Any

from foresightil.audit.report import episodes_of, identity
from foresightil.audit.subject import Subject

type Changes = dict[str, dict[str, Any]]
"""By name, the value in `this` and in `against`."""


def difference(this: Subject, against: Subject) -> dict[str, Any]:
    ours, theirs = ({episode["id"]: episode for episode, _ in episodes_of(each)} for each in (this, against))
    # A checkpoint has only some of a bundle's stages, which is no difference in their settings.
    stages = [stage for stage in this.lineage.current if stage in against.lineage.current]

    def changes(values: Callable[[Subject], Mapping[str, Any]]) -> Changes:
        return _changes(flattened(values(this)), flattened(values(against)))

    def by_stage(name: str) -> Changes:
        return changes(lambda each: {stage: getattr(each.lineage.current[stage], name) for stage in stages})

    def merged(name: str) -> Changes:
        return changes(
            lambda each: {k: v for stage in stages for k, v in getattr(each.lineage.current[stage], name).items()}
        )

    return {
        "this": identity(this),
        "against": identity(against),
        "episodes": {
            "in": [episode for key, episode in ours.items() if key not in theirs],
            "out": [episode for key, episode in theirs.items() if key not in ours],
            "changed": [
                {"id": key, "source": episode["source"], "changes": _changes(episode, theirs[key])}
                for key, episode in ours.items()
                if theirs.get(key, episode) != episode
            ],
        },
        "settings": merged("settings") | changes(lambda each: {"robot": each.inventory.robot}),
        "backbone": changes(lambda each: each.lineage.current["features"].backbone or {}),
        "code": by_stage("code"),
        "libraries": merged("libraries"),
        "hardware": by_stage("hardware"),
        "parents": by_stage("parent"),
        "weights": by_stage("weights"),
        "results": by_stage("metrics") | changes(_evaluation),
    }


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _evaluation(subject: Subject) -> dict[str, Any]:
    if not (results := subject.results):
        return {}
    return {"evaluation": results.model_dump(include={"simulator", "episodes", "seed"}) | results.figures()}


def _changes(this: Mapping[str, Any], against: Mapping[str, Any]) -> Changes:
    return {
        key: {"this": this.get(key), "against": against.get(key)}
        for key in {**this, **against}
        if this.get(key) != against.get(key)
    }
