"""CUDA graphs. A decision is thousands of small kernels, and launching them one by one takes longer than they do."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

WARM_UPS = 2
POOLED_STREAMS = 32
_live: "WeakSet[CudaGraph]" = WeakSet()


class CudaGraph:
    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
        self._lock, self._graph = threading.Lock(), torch.cuda.CUDAGraph()
        # Not in inference mode: the state that torch keeps for captures would then fail the user's own.
        with torch.cuda.device(inputs[0].device), torch.inference_mode(False), torch.no_grad():
            self._inputs = [each.clone() for each in inputs]
            self.stream = stream = _unused_stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UPS):
                    function(*self._inputs)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._outputs = function(*self._inputs)
            self.seconds = min(self._timed() for _ in range(WARM_UPS))
        _live.add(self)

    def __call__(self, *inputs: Tensor) -> Any:
        with self._lock, torch.cuda.device(inputs[0].device):
            for own, given in zip(self._inputs, inputs, strict=True):
                own.copy_(given)
            self._graph.replay()
            outputs = self._outputs
            return outputs.clone() if isinstance(outputs, Tensor) else tuple(each.clone() for each in outputs)

    def _timed(self) -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        self._graph.replay()
        torch.cuda.synchronize()
        return time.perf_counter() - began


def _unused_stream() -> torch.cuda.Stream:
    """Torch hands out the same few in turn, and frees a stream's cuBLAS workspace when any graph from it is dropped."""
    taken = [graph.stream for graph in _live]
    return min((torch.cuda.Stream() for _ in range(POOLED_STREAMS)), key=taken.count)
