"""Commands that publish bundles to the Hugging Face Hub and pull them from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from foresightil.cli.output import JsonOption, print_json, print_table, say, shown
from foresightil.errors import ForesightError
from foresightil.files import short

if TYPE_CHECKING:
    from foresightil.bundle.publication import Publication
    from foresightil.evaluation.verdict import Verdict

RepoArgument = Annotated[str, Argument(metavar="REPO_ID", help="OWNER/NAME on the Hub.")]
PublicOption = Annotated[bool, Option("--public", help="Make new repositories public, and allow public ones.")]
DatasetOption = Annotated[str | None, Option(metavar="REPO_ID", help="Publish the LeRobot dataset there too.")]
ErrorTolerance = Annotated[
    float | None, Option(metavar="SHARE", help="How much the held-out action error may rise. Default: 0.05, or 5%.")
]
ScoreTolerance = Annotated[
    float | None, Option(metavar="SCORE", help="How far the simulator's score may fall. Default: 0.02.")
]


def publish(
    repo: RepoArgument,
    public: PublicOption = False,
    dataset: DatasetOption = None,
    if_no_worse: Annotated[
        bool, Option("--if-no-worse", help="First compare it with what is published, and refuse if it is worse.")
    ] = False,
    error_tolerance: ErrorTolerance = None,
    score_tolerance: ScoreTolerance = None,
    json: JsonOption = False,
) -> None:
    """Publish the bundle as the repository's next version. It is private by default."""
    from foresightil.pipeline import publishing
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    tolerance = None
    if if_no_worse:
        from foresightil.evaluation.verdict import Tolerance

        tolerance = Tolerance.given(error_tolerance, score_tolerance)
    elif (error_tolerance, score_tolerance) != (None, None):
        raise ForesightError("A tolerance goes with --if-no-worse. Nothing was published.")
    try:
        outcome = publishing.publish(workspace, repo, public, dataset, tolerance)
    except publishing.RefusedError as refusal:
        print_json({"repo": repo, "new": False, "verdict": refusal.verdict}) if json else print_figures(refusal.verdict)
        raise ForesightError(f"{refusal} Without --if-no-worse it is published all the same.") from None
    publication, is_public = outcome.publication, outcome.repositories[0].public
    version = publication.version
    if json:
        details = publication.model_dump(include={"version", "bundle", "dataset"})
        details |= {"verdict": outcome.verdict} if if_no_worse else {}
        print_json({"repo": repo, **details, "new": outcome.is_new, "public": is_public})
        return
    if outcome.verdict:
        print_figures(outcome.verdict)
        say(outcome.verdict.reason)
    print(outcome.headline())
    if outcome.is_new:
        if publication.dataset:
            print(f"Its dataset is {publication.dataset.repo}, at commit {publication.dataset.commit}.")
        if workspace.settings.simulator and not publication.results:
            print("Its card has no closed-loop results. `foresightil run`, then `publish` again, adds them.")
        print(f'Load it with Controller.from_pretrained("{repo}", revision="{version}").')
    for each in outcome.repositories:
        if public and not each.public:
            print(f"The {each.kind} {each.repo} stays private, with its history. Its settings page can make it public.")


def pull(
    name: Annotated[str, Argument(metavar="REPO_ID[@VERSION]", help="By default the newest version.")],
    directory: Annotated[Path | None, Argument(help="Default: a folder with the repository's name.")] = None,
    listing: Annotated[bool, Option("--list", help="Only show the versions, with their figures.")] = False,
    json: JsonOption = False,
) -> None:
    """Copy a published bundle into a folder."""
    from foresightil.bundle import pulling
    from foresightil.bundle.published import Published, publications
    from foresightil.hub import HUB_ID

    if not (named := HUB_ID.fullmatch(name.strip())):
        raise ForesightError(f"Name the bundle as OWNER/NAME or OWNER/NAME@VERSION, not as {name!r}.")
    repo = named["repo"]
    if not listing:
        published = Published.find(repo, named["revision"])
        bundle = pulling.pull(published, directory or Path(repo.partition("/")[2]))
        if json:
            where = {"repo": repo, "version": published.version, "commit": published.commit}
            print_json(where | {"bundle": bundle.id, "folder": str(bundle.folder)})
        else:
            say(f"Pulled {published}, bundle {short(bundle.id)}, into {shown(bundle.folder)}.")
    elif json:
        print_json(
            [
                {**(each.model_dump(exclude={"format"}) if each else {}), "version": at.version, "commit": at.commit}
                for at, each in publications(repo).items()
            ]
        )
    elif found := publications(repo):
        header = ["version", "bundle", "episodes", "mode", "model error", "value rank", "AUROC"]
        header.append("score: policy, plan, gated")
        print_table(header, ([at.version, *_figures(each)] for at, each in found.items()))
    else:
        print(f"{repo} has no versions yet.")


def print_figures(verdict: "Verdict") -> None:
    if verdict.findings:
        print_table(*verdict.table())
        print()


def _figures(publication: "Publication | None") -> list[str]:
    from foresightil.bundle.publication import CHECKS

    if not publication:
        return ["-"] * 6 + ["not made by this release's `publish`"]
    summary, results = publication.summary, publication.results
    checks = [f"{summary.metrics[stage][name]:.3f}" for stage, (name, _) in CHECKS.items()]
    scores = "not evaluated"
    if results:
        scores = ", ".join(f"{mode['score']:.3f}" for mode in results.modes.values())
        scores += f" ({results.episodes:,} episodes)"
    return [short(publication.bundle), f"{summary.episodes:,}", summary.default_mode, *checks, scores]
