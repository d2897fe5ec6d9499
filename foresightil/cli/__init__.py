"""The `foresightil` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import errno
import os
import sys

import typer

from foresightil.cli import audit, data, demo, episodes, goals, hub, pipeline, schedule, serving, study, trial
from foresightil.cli.output import printable
from foresightil.errors import ForesightError

DISK_FULL = "The disk is full. Free some space, perhaps with `foresightil gc`, and run again; finished work is kept."

app = typer.Typer(
    help="Turn robot demonstrations into a controller that looks ahead. Start with `foresightil demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    data.init,
    data.record,
    data.add,
    episodes.episodes,
    episodes.exclude,
    episodes.include,
    pipeline.status,
    pipeline.run,
    pipeline.report,
    pipeline.evaluate,
    study.study,
    serving.serve,
    serving.check,
    trial.trial,
    hub.publish,
    hub.pull,
    schedule.schedule,
    audit.audit,
    episodes.gc,
):
    app.command()(command)
app.add_typer(goals.app, name="goal")
app.command(hidden=True)(pipeline.stage)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ForesightError, OSError) as error:
        # By its words, since copying a folder and DVC's databases each wrap the system's error in their own.
        full = any(words in str(error) for words in (os.strerror(errno.ENOSPC), "disk is full"))
        sys.exit("\n".join(map(printable, f"Error: {DISK_FULL if full else error}".splitlines())))
