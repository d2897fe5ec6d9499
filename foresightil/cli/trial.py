"""The command that compares the modes on a robot, blind."""

import os
import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option, getchar

from foresightil.cli import serving as served
from foresightil.cli.output import JsonOption, print_json, print_table, say, shown, tell
from foresightil.errors import ForesightError
from foresightil.files import short

if TYPE_CHECKING:
    from foresightil.bundle.trial_results import TrialResults
    from foresightil.evaluation.trial_series import Outcome
    from foresightil.evaluation.trials import Trials
    from foresightil.spec import Mode

OUTCOMES: "dict[str, Outcome]" = {"s": "success", "f": "failure", "d": "discarded"}
KEYS = "Keys: s success, f failure, d discard and redo, c change the last outcome, q quit."
QUIT = ("q", "\x04")
OWN_OPTIONS = ("trials", "modes", "out", "results", "json")


def trial(
    bundle: served.BundleArgument,
    trials: Annotated[int | None, Option(help="For each mode. Default: 20, or what the series was begun with.")] = None,
    modes: Annotated[
        list[str] | None, Option(help="Those to compare, such as policy,gated. Default: policy,plan,gated.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the recordings. Default: under data/raw/, else ./trials.")
    ] = None,
    results: Annotated[bool, Option("--results", help="Only print what the trials so far show.")] = False,
    host: served.HostOption = served.HOST,
    port: served.PortOption = served.PORT,
    api_key: served.ApiKeyOption = None,
    camera: served.CameraOption = None,
    steps: served.StepsOption = None,
    pause: served.PauseOption = None,
    fraction: served.FractionOption = None,
    hold_fraction: served.HoldFractionOption = False,
    candidates: served.CandidatesOption = None,
    horizon: served.HorizonOption = None,
    deadline: served.DeadlineOption = None,
    device: served.DeviceOption = None,
    onnx: served.OnnxOption = False,
    skip_wiring_check: served.SkipWiringOption = False,
    json: JsonOption = False,
) -> None:
    """Compare the modes on your robot, blind: serve each in turn, and take every outcome from a key."""
    server_options = {name: value for name, value in locals().items() if name not in OWN_OPTIONS}
    from foresightil.bundle.finding import find_bundle
    from foresightil.evaluation.trial_series import kept_results
    from foresightil.spec import MODES
    from foresightil.workspace import Workspace

    workspace, bundle_id = Workspace.around(Path.cwd()), find_bundle(bundle, only=()).id
    out = (out or (workspace.data / "raw" / f"trials-{short(bundle_id)}" if workspace else Path("trials"))).absolute()
    ledger = workspace.trials if workspace else out
    if results:
        _print_kept(kept_results(ledger, bundle_id), bundle_id, ledger, json)
        return

    controller, options = served.load_served(**server_options, record=out)
    from foresightil.evaluation.trials import Trials
    from foresightil.serving.server import serving

    chosen = cast("list[Mode]", [name for each in modes or MODES for name in each.replace(",", " ").split()])
    running = Trials(controller, ledger, trials=trials, modes=chosen)
    if not running.done:
        with (
            suppress(KeyboardInterrupt),
            served.stopping_on_signals(),
            closing(_keys()) as keys,
            serving(controller, options, begin=running.begin, blind=True) as bound,
        ):
            for note in running.notes():
                tell(note)
            served.announce(controller, options, bound, "Serving blind trials")
            _take_outcomes(running, keys)
    if json:
        where = {"ledger": str(running.file), "recordings": str(out)}
        print_json({"bundle": controller.bundle.id, "done": running.done, **running.results.model_dump(), **where})
    else:
        _print_ending(running, out, in_workspace=bool(workspace))


def print_results(results: "TrialResults") -> None:
    print(f"\n{results.heading}:")
    print_table(*results.table())
    print(*results.verdicts(), "", sep="\n")


def _print_kept(kept: "list[TrialResults]", bundle: str, ledger: Path, json: bool) -> None:
    if json:
        print_json([{"bundle": bundle, **each.model_dump()} for each in kept])
    elif not kept:
        say(f"{shown(ledger)} has no whole round of trials of bundle {short(bundle)}.")
    else:
        for each in kept:
            print_results(each)


def _take_outcomes(running: "Trials", keys: Iterator[str]) -> None:
    tell(KEYS)
    tell(f"{running.progress}: start the robot's next episode.")
    for key in keys:
        if key in QUIT:
            return
        try:
            if key == "c":
                tell(f"The last outcome is now: {running.change_last()}.")
            elif key in OUTCOMES:
                running.score(OUTCOMES[key])
                following = "That was the last." if running.done else f"{running.progress}: start the next episode."
                tell(f"Saved: {OUTCOMES[key]}. {following}")
            else:
                tell(KEYS)
        except ForesightError as refusal:
            tell(str(refusal))
        if running.done:
            return


def _keys() -> Generator[str]:
    """What each key press sends, which for an arrow is several characters; or each character of a file or pipe."""
    if not sys.stdin.isatty():
        yield from (key.lower() for key in iter(lambda: sys.stdin.read(1), "") if not key.isspace())
    elif sys.platform == "win32":
        yield from (key.lower() for key in iter(getchar, ""))
    else:
        import termios
        import tty

        # `getchar` would set raw mode, in which the server's log runs off to the right.
        before = tty.setcbreak(sys.stdin)
        try:
            yield from (key.decode(errors="replace").lower() for key in iter(lambda: os.read(0, 32), b""))
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _print_ending(running: "Trials", out: Path, in_workspace: bool) -> None:
    if running.results.trials:
        print_results(running.results)
    if not running.done:
        print(f"{running.progress} is next; the same command goes on from there. Only whole rounds are shown.")
    if not running.series.entries:
        return
    card = "`foresightil publish` puts them on the card"
    if not in_workspace:
        card = f"copied into the workspace's data/sources/trials/, {card}"
    say(f"The outcomes are in {shown(running.file)}; {card}.")
    say(f"After that, `foresightil add {shlex.quote(shown(out))}` makes the recordings play data for the next bundle.")
