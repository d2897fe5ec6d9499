"""ONNX Runtime on a CPU, where torch takes longer to call each small operation than to do it."""

import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnxruntime
import onnxscript  # noqa: F401  (torch's exporter needs it, and would say so only halfway)
import torch
from torch import Tensor, nn

TIMINGS = 3


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = partial(function)  # no submodule, whose weights the exporter would swap while it works

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


class OnnxGraph:
    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor], threads: int) -> None:
        with torch.inference_mode(False), torch.no_grad():
            program = torch.onnx.export(_Function(function).eval(), tuple(map(torch.clone, inputs)), verbose=False)
        assert program
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Each graph has its own threads, which would otherwise spin while the next one needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        model = program.model_proto.SerializeToString()
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = [each.name for each in self._session.get_inputs()]
        self.seconds = min(timeit.repeat(partial(self, *inputs), repeat=TIMINGS, number=1))

    def __call__(self, *inputs: Tensor) -> Any:
        given = {name: each.numpy() for name, each in zip(self._names, inputs, strict=True)}
        outputs = tuple(map(torch.from_numpy, self._session.run(None, given)))
        return outputs[0] if len(outputs) == 1 else outputs
