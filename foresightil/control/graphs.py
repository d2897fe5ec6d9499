"""Functions of tensors that are recorded once, and from then on run without Python."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from torch import Tensor


class Graph(Protocol):
    """Its function may neither branch on its inputs' values nor draw random numbers."""

    seconds: float
    """Of one run, which cannot be stopped halfway."""

    def __call__(self, *inputs: Tensor) -> Any: ...


type Record = Callable[[Callable[..., Any], Sequence[Tensor]], Graph]


class Graphs:
    """One robot's. Batches of simulators shrink as episodes end, and are large enough to do without."""

    _recording = threading.Lock()

    def __init__(self, record: Record | None = None) -> None:
        self._record, self._graphs = record, dict[Hashable, Graph]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()

    def find(self, key: Hashable, function: Callable[..., Any], inputs: Sequence[Tensor]) -> Graph | None:
        """`key` names what `function` computes."""
        if not (self._record and len(inputs[0]) == 1):
            return None
        if (key := (key, *(each.shape for each in inputs))) not in self._graphs:
            with self._recording:
                self._graphs[key] = self._graphs.get(key) or self._record(function, inputs)
        return self._graphs[key]

    def run(self, function: Callable[..., Any], *inputs: Tensor) -> Any:
        return (self.find(function, function, inputs) or function)(*inputs)
