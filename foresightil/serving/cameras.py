"""Which of a client's cameras is which of the bundle's."""

import re
from collections.abc import Mapping
from typing import Any

from foresightil.errors import SettingsError
from foresightil.serving.wire import RequestError
from foresightil.spec import IMAGE, RobotSpec

_PREFIX = re.compile(r"^observation[./](images[./])?")


def camera_name(key: str) -> str:
    return _PREFIX.sub("", key)


class CameraMatcher:
    def __init__(self, spec: RobotSpec, renamed: Mapping[str, str]) -> None:
        self.keys = {camera_name(key): key for key in spec.cameras}
        self.renamed = {camera_name(theirs): camera_name(ours) for theirs, ours in renamed.items()}
        if unknown := [name for name in self.renamed.values() if name not in self.keys]:
            raise SettingsError(
                f"--camera names {unknown[0]!r}, and the bundle's cameras are {list(self.keys)}. "
                "Write the client's name first: --camera CLIENT=BUNDLE."
            )

    def match[T](self, sent: Mapping[str, T], what: str) -> dict[str, T]:
        """The pictures under the bundle's keys. Those that it has no use for are left out."""
        return {key: sent[self._source(name, sent, what)] for name, key in self.keys.items()}

    def _source(self, name: str, sent: Mapping[str, Any], what: str) -> str:
        names = {key: camera_name(key) for key in sent}
        free = {key: theirs for key, theirs in names.items() if theirs not in self.renamed}
        found = (
            [key for key, theirs in names.items() if self.renamed.get(theirs) == name]
            or [key for key, theirs in free.items() if theirs == name]
            or [key for key, theirs in free.items() if _plain(theirs) == _plain(name) and theirs not in self.keys]
            # A bundle's only camera may have no name to go by.
            or list(free if list(self.keys.values()) == [IMAGE] else ())
        )
        if len(found) == 1:
            return found[0]
        problem = "has several cameras that could be" if found else "lacks the camera"
        raise RequestError(
            f"{what} {problem} {self.keys[name]!r}. The bundle's cameras are {list(self.keys)} and the client's are "
            f"{list(names.values())}. Send it by that name, or start the server with --camera CLIENT={name}."
        )


def _plain(name: str) -> str:
    return name.casefold().removeprefix("cam_")
