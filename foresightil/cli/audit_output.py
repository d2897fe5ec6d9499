"""Audits for people. Long lists come first, so that the summary stays on the screen."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from foresightil.audit.summary import summary_tables
from foresightil.cli.output import counted, print_table, say, shown
from foresightil.files import short

if TYPE_CHECKING:
    from foresightil.audit.reproduction import Reproduction
    from foresightil.audit.subject import Subject
    from foresightil.audit.verification import Verification

USES = {
    "used_by": "trained",
    "validated_by": "only checked or calibrated",
    "influenced": "through other models, reached",
}
HASHED = ("code", "parents", "weights")


def print_report(report: Mapping[str, Any]) -> None:
    from foresightil.audit.difference import flattened

    alike = defaultdict(list)
    for episode in report["episodes"]:
        alike[_uses(episode)].append(episode)
    for uses, episodes in sorted(alike.items(), key=lambda group: -len(group[1])):
        print(f"{counted(len(episodes), 'episode')} {uses}:")
        _print_episodes(episodes)
        print()

    stages = report["stages"]
    say(f"The {_named(report)} was made from {counted(len(report['episodes']), 'episode')}.")
    for table in summary_tables(report):
        print()
        print_table(*table)
    print("\nSettings")
    for section, values in report["settings"].items():
        say(f"  {section}: {_pairs(flattened(values)) if isinstance(values, dict) else _value(values)}")
    print()
    if backbone := report["backbone"]:
        origin = f"{backbone['weights']} at {backbone['revision']}" if backbone["weights"] else "from a folder"
        say(f"Backbone:  {origin}, SHA-256 {short(backbone['sha256'])}")
    libraries = (f"{name} {number}" for stage in stages.values() for name, number in stage["libraries"].items())
    say(f"Libraries: {', '.join(dict.fromkeys(libraries))}")
    say(f"Hardware:  {', '.join(dict.fromkeys(filter(None, (stage['hardware'] for stage in stages.values()))))}")
    if dataset := report["dataset"]:
        say(f"Dataset:   {dataset.repo} at {dataset.commit}")
    if results := report["results"]:
        scores = ", ".join(f"{mode} {figures['score']:.3f}" for mode, figures in results.modes.items())
        say(f"Score:     {scores}, over {counted(results.episodes, 'episode')} of {results.simulator}")


def print_search(found: Mapping[str, Any]) -> None:
    episode, count = found["episode"], len({each["id"] for each in found["bundles"]})
    print(f"Episode {episode} had a part in {count or 'none'} of {counted(found['searched'], 'bundle')}.")
    for each in found["bundles"]:
        print()
        say(f"{short(each['id'])} ({'; '.join(each['locations'])})")
        if each["episode"] != episode:
            say(f"  as {each['episode']}, which has the same states and actions")
        for key, words in USES.items():
            if each[key]:
                say(f"  {words} {', '.join(each[key])}")
    for why in found["unreadable"]:
        say(f"Not searched: {why}")
    if any("data/bundle" in each["locations"] for each in found["bundles"]):
        print(f"\nTo train without it: `foresightil exclude {episode}`, then `foresightil run`.")


def print_difference(difference: Mapping[str, Any]) -> None:
    episodes = difference["episodes"]
    for key, words in (("in", "only in this one"), ("out", "only in the other")):
        if episodes[key]:
            print(f"{counted(len(episodes[key]), 'episode')} {key}, {words}:")
            _print_episodes(episodes[key])
            print()
    for episode in episodes["changed"]:
        changes = (f"{key} {_value(to['against'])} to {_value(to['this'])}" for key, to in episode["changes"].items())
        say(f"Episode {episode['id']} changed: {', '.join(changes)}.")
    say(f"This:    {_named(difference['this'])}")
    say(f"Against: {_named(difference['against'])}")
    print(f"Episodes: {len(episodes['in']):,} in, {len(episodes['out']):,} out, {len(episodes['changed']):,} changed.")
    kinds = {kind: changes for kind, changes in difference.items() if kind not in ("this", "against", "episodes")}
    if same := [kind for kind, changes in kinds.items() if not changes]:
        print(f"The same: {', '.join(same)}.")
    for kind, changes in kinds.items():
        if changes:
            show = short if kind in HASHED else _value
            print()
            print_table([kind, "this", "against"], ([key, *map(show, both.values())] for key, both in changes.items()))


def print_verification(subject: "Subject", found: "Verification") -> None:
    for fault in found.faults:
        say(fault)
    for what in found.unchecked:
        say(f"Not checked: {what[0].lower()}{what[1:]}")
    hashed = [counted(found.files, "file"), *(f"{counted(n, 'episode')} in the {at}" for at, n in found.copies.items())]
    verdict = f"{len(found.faults):,} did not match" if found.faults else "All match"
    say(f"Hashed {', '.join(hashed)}. {verdict} the {subject}.")


def print_reproduction(subject: "Subject", made: "Reproduction") -> None:
    for episode in made.missing_episodes:
        say(f"Not found: episode {episode['id']} of {episode['source']}.")
    for line in (*made.troubles, *(f"Not found: {each[0].lower()}{each[1:]}" for each in made.missing)):
        say(line)
    lacking, folder = len(made.missing_episodes), shown(made.workspace)
    episodes = f"{made.episodes - lacking:,} of the {made.episodes:,}" if lacking else f"all {made.episodes:,}"
    say(f"{folder} has the settings and {episodes} episodes of the {subject}.")
    for difference in made.differences:
        say(f"The weights may differ: {difference[0].lower()}{difference[1:]}")
    if lacking:
        print("Nothing is trained while some are missing. Give this command again with --from RECORDINGS.")
    elif not made.missing:
        last = "" if subject.bundle else f" {subject.lineage.steps[subject.id].stage}"
        print(f"In that folder, `foresightil run{last}` trains it again.")


def _print_episodes(episodes: Iterable[Mapping[str, Any]]) -> None:
    rows = ([f"  {e['id']}", e["source"], e["role"], e["split"], short(e["hash"])] for e in episodes)
    print_table(["  id", "source", "role", "split", "content hash"], rows)


def _uses(episode: Mapping[str, Any]) -> str:
    return "; ".join(f"{words} {', '.join(episode[key])}" for key, words in USES.items() if episode[key]) or "unused"


def _named(identity: Mapping[str, Any]) -> str:
    return f"{identity['kind']} {short(identity['id'])} ({identity['location']})"


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={_value(value)}" for key, value in values.items())


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value)
