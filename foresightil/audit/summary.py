"""An audit in a few tables, for a terminal or for a page."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from foresightil.files import short

ROUTES = {
    "rollouts": "the policy's rollouts",
    "practice": "the planner's practice",
    "parent": "its warm start's parent",
}

type Table = tuple[list[str], list[list[str]]]
"""A header and rows."""


def summary_tables(report: Mapping[str, Any], quote: Callable[[str], str] = str) -> Iterator[Table]:
    """Its sources, its models and its stages. Text from users' files goes through `quote`."""
    stages, counts = report["stages"], Counter(episode["source"] for episode in report["episodes"])
    yield (
        ["source", "episodes", "kind"],
        [[quote(label), f"{counts[label]:,}", _origin(source, quote)] for label, source in report["sources"].items()],
    )
    yield (
        ["model", "trained on", "only checked or calibrated on", "influenced through"],
        [
            [name, f"{stage['trained_on']:,}", f"{stage['validated_on']:,}", _routes(stage["through"])]
            for name, stage in stages.items()
            if stage["trained_on"] or stage["validated_on"] or stage["through"]
        ],
    )
    if specialists := report["specialists"]:
        rows = [[name, quote(each["task"]), f"{each['trained_on']:,}"] for name, each in specialists.items()]
        yield ["specialist", "task", "trained on"], rows
    yield (
        ["stage", "made", "by code", "from"],
        [[name, short(stage["hash"]), short(stage["code"]), _inputs(stage)] for name, stage in stages.items()],
    )


def _origin(source: Any, quote: Callable[[str], str]) -> str:
    hub = f", from {quote(source.hub.repo)} at {short(source.hub.commit)}" if source.hub else ""
    return ("scripted demonstrations" if source.scripted else quote(source.kind)) + hub


def _routes(through: Mapping[str, int]) -> str:
    return ", ".join(f"{ROUTES.get(route, route)} ({count:,})" for route, count in through.items()) or "-"


def _inputs(stage: Mapping[str, Any]) -> str:
    inputs = stage["inputs"] | ({"parent": stage["parent"]} if stage["parent"] else {})
    return ", ".join(f"{name.removeprefix('models/')} {short(made)}" for name, made in inputs.items()) or "-"
