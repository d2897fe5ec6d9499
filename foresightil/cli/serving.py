"""The commands that a robot's client connects to."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit, Option

from foresightil.cli.output import JsonOption, counted, print_json, print_table, say, tell
from foresightil.errors import SettingsError
from foresightil.files import short

if TYPE_CHECKING:
    from foresightil.control.controller import Controller
    from foresightil.serving.options import ServerOptions
    from foresightil.spec import Mode

HOST, PORT = "127.0.0.1", 8000
BundleArgument = Annotated[str, Argument(help="A bundle's folder, or OWNER/NAME[@VERSION] on the Hub.")]
ModeOption = Annotated[str | None, Option(help="policy, plan or gated. Default: what the bundle's evidence supports.")]
HostOption = Annotated[str, Option(help="The address to listen on. Any but loopback needs an API key.")]
PortOption = Annotated[int, Option(help="0 takes any free port.")]
ApiKeyOption = Annotated[
    str | None,
    Option(envvar="FORESIGHTIL_API_KEY", help="The key that clients must send. The variable hides it from `ps`."),
]
CameraOption = Annotated[
    list[str] | None, Option(metavar="CLIENT=BUNDLE", help="Take the client's camera as this one of the bundle's.")
]
StepsOption = Annotated[
    int | None, Option(help="Actions that the client executes for each request. Default: as its stock code does.")
]
PauseOption = Annotated[
    float | None,
    Option(metavar="SECONDS", help="A longer silence ends an episode. Default: 2 s more than a reply's actions take."),
]
FractionOption = Annotated[float | None, Option(help="The share of decisions that a gated controller plans.")]
HoldFractionOption = Annotated[bool, Option("--hold-fraction", help="Move the threshold to keep planning that share.")]
CandidatesOption = Annotated[int | None, Option(help="The candidates that the planner compares.")]
HorizonOption = Annotated[int | None, Option(help="The chunks that the planner looks ahead.")]
DeadlineOption = Annotated[
    float | None, Option(metavar="SECONDS", help="Past this time, a decision falls back to the policy's proposal.")
]
RecordOption = Annotated[Path | None, Option(metavar="DIR", help="Record each episode into a new folder here.")]
DeviceOption = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: the fastest.")]
OnnxOption = Annotated[bool, Option("--onnx", help="Start more slowly, and then decide faster on a CPU.")]
SkipWiringOption = Annotated[
    bool, Option("--skip-wiring-check", help="Go on even if cameras or colours seem to be swapped.")
]


def serve(
    bundle: BundleArgument,
    mode: ModeOption = None,
    host: HostOption = HOST,
    port: PortOption = PORT,
    api_key: ApiKeyOption = None,
    camera: CameraOption = None,
    steps: StepsOption = None,
    pause: PauseOption = None,
    fraction: FractionOption = None,
    hold_fraction: HoldFractionOption = False,
    candidates: CandidatesOption = None,
    horizon: HorizonOption = None,
    deadline: DeadlineOption = None,
    record: RecordOption = None,
    device: DeviceOption = None,
    onnx: OnnxOption = False,
    skip_wiring_check: SkipWiringOption = False,
) -> None:
    """Answer a robot's client over openpi's websocket protocol."""
    controller, options = load_served(**locals())
    from foresightil.serving.server import serving

    with suppress(KeyboardInterrupt), stopping_on_signals(), serving(controller, options) as bound:
        announce(controller, options, bound, f"Serving in {controller.mode} mode")
        while True:
            time.sleep(3600)


def check(
    bundle: BundleArgument,
    observation: Annotated[Path | None, Argument(help="A saved observation (.npz), in place of a live one.")] = None,
    host: HostOption = HOST,
    port: PortOption = PORT,
    api_key: ApiKeyOption = None,
    camera: CameraOption = None,
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Compare one observation from your client with training. No action is sent."""
    controller, options = load_served(bundle, host=host, port=port, api_key=api_key, camera=camera, device=device)
    from foresightil.serving.checking import check_saved, checking

    if observation:
        verdict = check_saved(controller, options, observation)
    else:
        with stopping_on_signals(), checking(controller, options) as (bound, first):
            announce(controller, options, bound, "Waiting for one observation")
            verdict = first.result()
    if json:
        print_json({"ok": not verdict.faults, **asdict(verdict)})
    else:
        if verdict.distances:
            rows = [[key, f"{distance:.2f}"] for key, distance in verdict.distances.items()]
            print_table(["key", "distance from training (its own frames reach 1)"], rows)
        for line in verdict.lines:
            say(line)
    if verdict.faults:
        raise Exit(1)


def load_served(
    bundle: str,
    *,
    mode: str | None = None,
    host: str = HOST,
    port: int = PORT,
    api_key: str | None = None,
    camera: list[str] | None = None,
    steps: int | None = None,
    pause: float | None = None,
    fraction: float | None = None,
    hold_fraction: bool = False,
    candidates: int | None = None,
    horizon: int | None = None,
    deadline: float | None = None,
    record: Path | None = None,
    device: str | None = None,
    onnx: bool = False,
    skip_wiring_check: bool = False,
) -> tuple["Controller", "ServerOptions"]:
    """What the options above ask for. The server's log goes to stderr from here on."""
    from foresightil.serving.options import ServerOptions

    options = ServerOptions(host, port, api_key, steps, pause, _renamed(camera or []))  # refused before the slow part

    import torch

    from foresightil.control.controller import Controller
    from foresightil.models.device import prepare_process
    from foresightil.serving.listener import log

    prepare_process(torch.get_num_threads())
    log.handlers, log.propagate = [_OneLineHandler()], False
    controller = Controller.from_pretrained(
        bundle,
        cast("Mode | None", mode),
        device=device,
        candidates=candidates,
        horizon=horizon,
        fraction=fraction,
        hold_fraction=hold_fraction,
        deadline=deadline,
        steps=steps,
        any_size=True,
        check_wiring=not skip_wiring_check,
        record=record,
        onnx=onnx,
    )
    return controller, options


def announce(controller: "Controller", options: "ServerOptions", port: int, doing: str) -> None:
    spec, steps = controller.spec, controller.steps
    for line in (
        f"Bundle {short(controller.bundle.id)} takes, at {spec.fps:g} Hz:",
        *(f"  {key}: {' x '.join(map(str, shape))}" for key, shape in spec.shapes.items()),
        "  or the same in the DROID, ALOHA, LIBERO or YAM client's layout.",
        f"With these keys a reply holds {counted(steps, 'action')} of {counted(spec.action_size, 'value')}, and "
        f"{options.pause_after(steps, spec.fps):.3g} s of silence end an episode.",
        f"Goals: {', '.join(map(repr, controller.goals))}",
        f"{doing} at {options.url(port)}{', with an API key' * bool(options.api_key)}. Ctrl-C stops.",
    ):
        tell(line)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does, so that recordings are finished."""
    before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _renamed(pairs: list[str]) -> dict[str, str]:
    renamed = {theirs: ours for theirs, _, ours in (pair.partition("=") for pair in pairs) if theirs and ours}
    if len(renamed) < len(pairs):
        raise SettingsError("Write --camera CLIENT=BUNDLE, once for each of the client's cameras: cam_high=top.")
    return renamed


class _OneLineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())
