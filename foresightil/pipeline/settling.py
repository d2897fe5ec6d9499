"""Learn from a few of a source's recordings how to read it and which robot it shows. Ask what they leave open."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_low
from typing import Any

import numpy as np
from PIL import Image

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.settings import KeyMapping, validate
from foresightil.sources.episode import describe, own_spec
from foresightil.sources.fit import differences
from foresightil.sources.mapping import CAMERA_PREFIX, camera_keys, choose, inherited, settle
from foresightil.sources.pictures import as_rgb
from foresightil.sources.source import Source, reading
from foresightil.sources.streams import Recording
from foresightil.spec import RobotSpec
from foresightil.store.listing import nothing_usable
from foresightil.store.source_list import SourceRecord
from foresightil.workspace import Workspace

SAMPLED = 5
SAMPLED_WITHOUT_VIDEO = 200


@dataclass(frozen=True)
class Settled:
    mapping: KeyMapping
    found: RobotSpec
    """The robot as most of the sampled recordings show it."""
    example: Recording

    @property
    def unused(self) -> list[str]:
        used = {part.partition("[")[0] for part in (*(self.mapping.state or []), *(self.mapping.action or []))}
        used.update(camera_keys(self.mapping.cameras or []).values())
        return [key for key in (*self.example.cameras, *self.example.vectors) if key not in used]


class Sample:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._faults: list[tuple[str, str]] = []
        self._rest = self._readable()
        self._first = list(islice(self._rest, SAMPLED))
        while 0 < len(self._first) < SAMPLED_WITHOUT_VIDEO and all(each.absent for _, each in self._first):
            if not (more := list(islice(self._rest, SAMPLED))):
                break
            self._first += more
        if not self._first:
            raise nothing_usable(source.path, self._faults)
        self.recordings = [recording for _, recording in self._first]

    def assumed(self, recipe: KeyMapping, others: Sequence[SourceRecord], robot: RobotSpec | None) -> dict[str, Any]:
        """What the workspace's robot, its other sources and its recipe say, each later one before the earlier."""
        fullest = max(self.recordings, key=lambda each: len(each.vectors) + len(each.cameras))
        values: dict[str, Any] = {}
        named = {name: key for key in fullest.cameras for name in camera_keys([key])}
        if robot and robot.cameras.keys() <= named.keys():
            values["cameras"] = [named[name] for name in robot.cameras]
        for record in sorted(others, key=lambda record: record.kind == self.source.title):
            values |= inherited(record.mapping, fullest)
            if record.kind == self.source.title:
                values["fps"] = record.mapping.fps
        suggested = recipe.model_dump(include={"fps", "colours"}) | inherited(recipe, fullest)
        return values | {key: value for key, value in suggested.items() if value is not None}

    def settle(self, workspace: Workspace, assumed: dict[str, Any], options: dict[str, Any]) -> Settled:
        mapping = settle(self.recordings, validate(KeyMapping, assumed | options, "these options"))
        described = list(self._described(mapping))
        if not described:
            raise nothing_usable(self.source.path, self._faults)
        usual = Counter(repr(spec) for spec, _, _ in described).most_common(1)[0][0]
        spec, _, example = next(each for each in described if repr(each[0]) == usual)
        questions = _colour_question(workspace, example, mapping)
        if rates := [rate for _, rate, _ in described if rate]:
            # Its own rate is known, so --fps can only mean the rate to resample it to.
            mapping = mapping.model_copy(update={"fps": options.get("fps")})
        elif not mapping.fps:
            usually = f" Its format's own recorder runs at {example.usual_fps:g}." if example.usual_fps else ""
            questions.append(f"The source does not record its rate. Give it with --fps.{usually}")
        if questions:
            raise SourceError("\n".join(questions))
        rate = median_low(rates) if rates else mapping.fps
        return Settled(mapping, spec.model_copy(update={"fps": float(rate or 0)}), example)

    def _readable(self) -> Iterator[tuple[str, Recording]]:
        """From all over the source first, since neighbours tend to be broken alike."""
        step = max(1, len(self.source.episodes) // SAMPLED)
        for found in (each for first in range(step) for each in self.source.episodes[first::step]):
            try:
                yield found.name, found.read()
            except BrokenEpisodeError as error:
                self._faults.append((found.name, str(error)))

    def _described(self, mapping: KeyMapping) -> Iterator[tuple[RobotSpec, float | None, Recording]]:
        any_whole = False
        for number, (name, recording) in enumerate(chain(self._first, self._rest), 1):
            try:
                with reading():
                    description = describe(recording, mapping)
                yield *description, recording
                any_whole = True
            except BrokenEpisodeError as error:
                self._faults.append((name, str(error)))
            if any_whole and number >= len(self._first):
                return


def fitted(name: str, settled: Settled, robot: RobotSpec, check_names: bool) -> RobotSpec:
    """The workspace's robot, with this source's joint names if it had none; or a refusal that shows both."""
    found = own_spec(choose(settled.example, settled.mapping), settled.found.fps, robot)
    if not (faults := differences(found, robot, check_names)):
        names = {key: getattr(robot, key) or getattr(found, key) for key in ("state_names", "action_names")}
        return robot.model_copy(update=names)
    lines, remedies = [], ["Choose other arrays with --camera, --state and --action, or make another workspace."]
    for side, spec in ((name, found), ("the workspace", robot)):
        lines.append(f"  {side}: {spec}")
        named = {"state names": spec.state_names, "action names": spec.action_names}
        lines += [f"    {fault}: {', '.join(named[fault] or ())}" for fault in faults if fault in named]
    if "cameras" in faults and robot.cameras:
        short = next(iter(robot.cameras)).removeprefix(CAMERA_PREFIX).removeprefix("observation.")
        remedies.append(f"If it is the same camera under another name, rename it: --camera {short}=KEY.")
    if any("names" in fault for fault in faults):
        remedies.append("If they are the same joints in the same order and units, add it with --same-robot.")
    headline = f"{name} does not fit this workspace's robot in its {' and '.join(faults)}."
    raise SourceError("\n".join([headline, *lines, *remedies]))


def _colour_question(workspace: Workspace, example: Recording, mapping: KeyMapping) -> list[str]:
    unsure = [camera for camera in choose(example, mapping).cameras.values() if not camera.colours_known]
    if mapping.colours == "swapped" and not unsure:
        return ["--colours is for JPEGs that record no colour order, and this source has none. Leave it out."]
    if not unsure or mapping.colours:
        return []
    with reading():
        picture = as_rgb(next(unsure[0].read()))
    workspace.local.mkdir(exist_ok=True)
    Image.fromarray(np.hstack([picture, picture[..., ::-1]])).save(preview := workspace.local / "colours.png")
    return [
        f"The source's JPEGs do not record their colour order. Look at {preview}: if its left half looks right, give "
        "--colours as-saved; if its right half does, --colours swapped. ALOHA's own recorder saves them swapped."
    ]
