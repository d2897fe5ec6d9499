"""What a run shows in Prefect's UI. Each function is called inside a flow or task run."""

import re
from collections import Counter

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from foresightil.audit.difference import flattened
from foresightil.audit.report import report
from foresightil.audit.subject import find_subject
from foresightil.audit.summary import summary_tables
from foresightil.bundle.checkpoint import METRICS
from foresightil.bundle.markdown import literal, table
from foresightil.files import HASH_SHOWN, read_json
from foresightil.pipeline.graph import read_graph
from foresightil.workspace import Workspace

TASKS_SHOWN = 20


def show_metrics(workspace: Workspace, stage: str) -> None:
    """Nothing for a stage without metrics."""
    for out in read_graph(workspace)[stage].outs:
        if (path := workspace.root / out / METRICS).exists() and (metrics := flattened(read_json(path))):
            rows = [{"metric": name, "value": value} for name, value in metrics.items()]
            create_table_artifact(rows, artifact_key(workspace, f"{stage}-metrics"), f"The metrics of `{stage}`.")


def show_audit(workspace: Workspace) -> None:
    audit = report(find_subject(str(workspace.data / "bundle")))
    episodes = audit["episodes"]
    tasks, held_out = Counter(each["task"] for each in episodes), sum(each["split"] != "train" for each in episodes)
    paragraphs = [
        f"# Bundle `{audit['id'][:HASH_SHOWN]}`",
        f"It was made from {len(episodes):,} episodes, {held_out:,} of them held out, with seed {audit['seed']}.",
        table(["task", "episodes"], ([literal(task), f"{count:,}"] for task, count in tasks.most_common(TASKS_SHOWN))),
        *[f"There are {len(tasks) - TASKS_SHOWN:,} more tasks."] * (len(tasks) > TASKS_SHOWN),
        *(table(*each) for each in summary_tables(audit, literal)),
        f"`foresightil audit {audit['id'][:HASH_SHOWN]}` lists every episode and setting.",
    ]
    show_page(workspace, "audit", paragraphs, "Which episodes made each model of the bundle.")


def show_page(workspace: Workspace, name: str, paragraphs: list[str], description: str) -> None:
    create_markdown_artifact("\n\n".join(paragraphs), artifact_key(workspace, name), description)


def artifact_key(workspace: Workspace, name: str) -> str:
    """Prefect keeps a history for each key, and takes only lower-case letters, digits and dashes in one."""
    return re.sub(r"[^a-z0-9]+", "-", f"{workspace.root.name} {name}".lower()).strip("-")
