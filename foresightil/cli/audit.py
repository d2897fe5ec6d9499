"""The command that says which data made a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from foresightil.cli import audit_output as output
from foresightil.cli.output import JsonOption, print_json
from foresightil.errors import ForesightError

SUBJECT_HELP = (
    "A bundle's folder, OWNER/NAME[@VERSION] on the Hub, a folder under data/models, or a hash from the workspace's "
    "history. Default: the workspace's bundle."
)
EPISODE_HELP = "List the bundles that it influenced, in the workspace's history and in every version of BUNDLE."


def audit(
    bundle: Annotated[str | None, Argument(help=SUBJECT_HELP)] = None,
    episode: Annotated[str | None, Option(metavar="ID", help=EPISODE_HELP)] = None,
    against: Annotated[str | None, Option(metavar="BUNDLE", help="Show what differs from this one.")] = None,
    verify: Annotated[bool, Option("--verify", help="Hash its files again and, in a workspace, its episodes.")] = False,
    reproduce: Annotated[
        Path | None, Option(metavar="DIR", help="Set up a workspace with exactly its episodes and settings.")
    ] = None,
    places: Annotated[
        list[Path] | None,
        Option("--from", metavar="PATH", help="With --reproduce: recordings or another workspace to look in."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Show which episodes, settings and code made a bundle or a checkpoint."""
    if sum(each is not None for each in (episode, against, reproduce)) + verify > 1:
        raise ForesightError("Give only one of --episode, --against, --verify and --reproduce.")
    if places and not reproduce:
        raise ForesightError("--from goes with --reproduce.")
    if episode is not None:
        from foresightil.audit.search import bundles_with

        (print_json if json else output.print_search)(bundles_with(episode, bundle))
        return
    from foresightil.audit.subject import find_subject

    subject, failed = find_subject(bundle, verify), False
    if verify:
        from foresightil.audit import verification

        found = verification.verify(subject)
        failed = bool(found.faults)
        print_json({"ok": not failed, **vars(found)}) if json else output.print_verification(subject, found)
    elif reproduce:
        from foresightil.audit import reproduction

        made = reproduction.reproduce(subject, reproduce, places or [])
        failed = bool(made.missing_episodes or made.missing)
        print_json(asdict(made)) if json else output.print_reproduction(subject, made)
    elif against is not None:
        from foresightil.audit.difference import difference

        (print_json if json else output.print_difference)(difference(subject, find_subject(against)))
    else:
        from foresightil.audit.report import report

        (print_json if json else output.print_report)(report(subject))
    if failed:
        raise Exit(1)
