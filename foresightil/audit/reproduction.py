"""Set up a workspace with exactly a bundle's episodes and settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import Any

from foresightil.audit.gathering import Gatherer
from foresightil.audit.stored import Stored
from foresightil.audit.subject import Subject
from foresightil.bundle.checkpoint import hash_made
from foresightil.bundle.goals import GOALS, NamedGoals
from foresightil.errors import ForesightError, SettingsError
from foresightil.files import HASH_SHOWN, WEIGHTS, hash_file, write_text
from foresightil.params_file import recipe_settings
from foresightil.pipeline.dvc_config import configure_dvc
from foresightil.pipeline.fingerprint import SIMULATING, stage_fingerprints
from foresightil.pipeline.history import History
from foresightil.pipeline.pinned import pin_parents, unpin_parents
from foresightil.pipeline.stage import library_versions
from foresightil.settings import Settings, validate
from foresightil.sim.gym_name import is_gym
from foresightil.sources.listed import ListedEpisode
from foresightil.store.source_list import SourceList, SourceRecord
from foresightil.workspace import Workspace

NO_BACKBONE = "path/to/the/backbone"
"""Stops a run, where the default would silently give other weights."""
NO_SIMULATOR = "name your own simulator here"
"""Stops a run, where the bundle's name for it would import a module that the user never chose."""
OF_THIS_MACHINE = ("store", "resources")


@dataclass(frozen=True)
class Reproduction:
    workspace: Path
    episodes: int
    missing_episodes: list[dict[str, str]]
    missing: list[str]
    """What else could not be found."""
    differences: list[str]
    """Why the weights may come out otherwise."""
    troubles: list[str]
    """Why some place could not be searched."""


def reproduce(subject: Subject, root: Path, places: Sequence[Path] = ()) -> Reproduction:
    """`places` are further workspaces, datasets or recordings to search. Run again, it goes on with what is missing."""
    if absent := next((place for place in places if not place.exists()), None):
        raise ForesightError(f"--from {absent} does not exist.")
    others = [Workspace(place.resolve()) for place in places if (place / "params.yaml").is_file()]
    folders = [place.resolve() for place in places if not (place / "params.yaml").is_file()]
    origins = [*filter(None, [subject.workspace]), *others]
    stored, target = Stored(subject), _workspace(subject, root.expanduser(), origins)
    with target.locked():
        gatherer = Gatherer(stored, target)
        gatherer.gather(origins, folders)
        lacking = {use.id: stored.labels[use.id] for use in gatherer.missing}
        _write_sources(stored, target, origins, set(lacking.values()))
        missing = [*_missing_backbone(subject, target), *_pin_parents(subject, target, origins)]
        missing += _missing_simulator(subject, target)
    differences = list(_other_software(subject, target))
    found = (use for use in stored.uses if use.id not in lacking)
    if count := sum(gatherer.store.record(use).digest != stored.hashes[use.id] for use in found):
        differences.append(f"{count} episodes were converted again, and their video came out with other bytes.")
    episodes = [{"id": key, "source": label} for key, label in lacking.items()]
    troubles = list(dict.fromkeys(gatherer.troubles)) if lacking else []
    return Reproduction(target.root, len(stored.uses), episodes, missing, differences, troubles)


def _workspace(subject: Subject, root: Path, origins: Sequence[Workspace]) -> Workspace:
    marker = Workspace(root).local / "reproduces"
    if not (marker.is_file() and marker.read_text(encoding="utf-8") == subject.id):
        if root.exists() and (root.is_file() or any(root.glob("[!.]*"))):
            raise ForesightError(f"{root} is not empty. Name a new folder for the workspace.")
        Workspace.create(root, _settings(subject, origins))
        write_text(marker, subject.id)
    configure_dvc(root.resolve())
    return Workspace(root.resolve())


def _settings(subject: Subject, origins: Sequence[Workspace]) -> Settings:
    defaults = Settings()
    with suppress(SettingsError):  # a recipe that this release lacks only supplied defaults
        defaults = recipe_settings(subject.inventory.recipe)
    recorded = {key: value for key, value in subject.lineage.settings.items() if key not in OF_THIS_MACHINE}
    values = defaults.model_dump() | recorded
    if is_gym(str(values["simulator"])):
        values["simulator"] = NO_SIMULATOR
    backbone = values["features"]["backbone"] | _backbone(subject, defaults, origins)
    values["features"] = values["features"] | {"backbone": backbone}
    if subject.bundle:
        values["named_goals"] = {
            name: goal.place for name, goal in NamedGoals.validate_json(subject.bundle.read(GOALS)).items()
        }
    if subject.results:
        values["evaluation"] = subject.results.model_dump(include={"episodes", "seed"})
    return validate(Settings, values, f"the settings of {subject.title}")


def _backbone(subject: Subject, defaults: Settings, origins: Sequence[Workspace]) -> dict[str, Any]:
    """Where its weights are, if the lineage does not say."""
    usual = defaults.features.backbone.model_dump(include={"weights", "revision"})
    if not (backbone := subject.lineage.current["features"].backbone):
        return usual
    if backbone["weights"]:
        return {}
    folders = (str(folder) for origin in origins if (folder := _backbone_folder(subject, origin)))
    return usual | {"weights": next(folders, NO_BACKBONE)}


def _backbone_folder(subject: Subject, workspace: Workspace) -> Path | None:
    folder = workspace.root / Path(workspace.settings.features.backbone.weights).expanduser()
    wanted = (subject.lineage.current["features"].backbone or {}).get("sha256")
    return folder if (folder / WEIGHTS).is_file() and hash_file(folder / WEIGHTS) == wanted else None


def _missing_backbone(subject: Subject, target: Workspace) -> Iterator[str]:
    backbone = subject.lineage.current["features"].backbone
    if backbone and not backbone["weights"] and not _backbone_folder(subject, target):
        yield (
            f"The backbone, which was a folder whose {WEIGHTS} has the SHA-256 {backbone['sha256']}. "
            "Set features.backbone.weights to it."
        )


def _missing_simulator(subject: Subject, target: Workspace) -> Iterator[str]:
    if target.settings.simulator == NO_SIMULATOR:
        yield (
            f"The simulator {subject.lineage.settings['simulator']!r}, since loading it runs its code. If you trust "
            "it, install its module or copy it into the new workspace, and set simulator to that name."
        )


def _write_sources(stored: Stored, target: Workspace, origins: Sequence[Workspace], incomplete: set[str]) -> None:
    """As in a teammate's clone: each source lists its episodes and lies nowhere, so that it cannot bring in others."""
    subject, sources = stored.subject, SourceList(target)
    lists = (origin.shared(label) for origin in map(SourceList, origins) for label in origin.records())
    known = {each.id: each for listing in lists for each in listing}
    listings = defaultdict(list)
    taught = {stored.labels[use.id] for use in stored.uses if use.role == "expert"}
    for use in stored.uses:
        base = known.get(use.id) or ListedEpisode(id=use.id, name=use.id, trace=subject.lineage.episodes[use.id])
        as_used = use.model_dump(include={"frames", "timing", "task", "moving", "operator", "seen"})
        # Older bundles show a failure only as play among demonstrations.
        failed = use.role == "play" and use.operator != [] and stored.labels[use.id] in taught
        as_used["succeeded"] = False if failed else use.succeeded
        listings[stored.labels[use.id]].append(base.model_copy(update=as_used))
    for label, listing in listings.items():
        if label not in sources.records():
            values = subject.inventory.sources[label].model_dump() | {"same_robot": True, "resample": True}
            values["role"] = "expert" if label in taught else "play"
            if label in incomplete:
                values["hub"] = None  # a run would fetch the dataset, and take in every episode of it
            sources.declare(label, validate(SourceRecord, values, f"the source {label}"), stored.robot, listing)


def _pin_parents(subject: Subject, target: Workspace, origins: Sequence[Workspace]) -> list[str]:
    wanted = {stage: step.parent for stage, step in subject.lineage.current.items() if step.parent}
    found = {
        stage: folder
        for origin in origins
        for stage, parent in wanted.items()
        if (folder := History(origin).model(stage, parent)).is_dir() and hash_made(folder) == parent
    }
    if lacking := [f"{stage} {parent[:HASH_SHOWN]}" for stage, parent in wanted.items() if stage not in found]:
        return [
            f"The models that its warm start went on from ({', '.join(lacking)}). They are in the history of the "
            "workspace that trained it. Without them `run` trains from the start, to other weights."
        ]
    if found:
        unpin_parents(target)
        pin_parents(target, found, subject.inventory.episodes)
    return []


def _other_software(subject: Subject, target: Workspace) -> Iterator[str]:
    steps, unknown = subject.lineage.current, SIMULATING if target.settings.simulator == NO_SIMULATOR else ()
    code = stage_fingerprints(target, (stage for stage, step in steps.items() if step.code and stage not in unknown))
    if stages := [stage for stage, now in code.items() if steps[stage].code != now]:
        yield f"The code of {', '.join(stages)} has changed since."
    for name, then in {name: number for step in steps.values() for name, number in step.libraries.items()}.items():
        now = "not installed"
        with suppress(PackageNotFoundError):
            now = library_versions([name])[name]
        if now != then:
            yield f"{name} was {then}, and is {now} here."
