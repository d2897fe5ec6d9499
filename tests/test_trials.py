"""Blind trials: their order, their ledger, their statistics, the command and the card."""

import json
import re
import subprocess
from collections import Counter

import pytest
from helpers import SCRIPTS, catalog_rows, reached
from scipy.stats import binomtest
from typer.testing import CliRunner
from websockets.sync.client import connect

from foresightil import Controller
from foresightil.cli import app
from foresightil.cli.pipeline import print_outcome
from foresightil.errors import ForesightError, ObservationError, SettingsError
from foresightil.evaluation.statistics import share_difference, share_interval
from foresightil.evaluation.trials import Trials
from foresightil.files import read_json
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import publish
from foresightil.serving.wire import pack, unpack
from foresightil.sources.recorded.layout import HEADER, OUTCOME
from foresightil.spec import IMAGE, MODES, STATE


def views(seed):
    """Near the target, where every demonstration has been."""
    (path,) = reached([seed], frames=80)
    return [{IMAGE: path["img"][row], STATE: path["state"][row]} for row in (60, 68, 76)]


def loaded(workspace, **options):
    return Controller.from_pretrained(workspace.data / "bundle", check_wiring=False, **options)


def run(trials, controller, count, succeeds=("plan", "gated")):
    modes = []
    for _ in range(count):
        trials.begin()
        modes.append(controller.mode)
        trials.score("success" if controller.mode in succeeds else "failure")
    return modes


def test_the_intervals_are_wilsons_and_newcombes():
    for successes in (0, 1, 13, 20):
        assert share_interval(successes, 20) == pytest.approx(binomtest(successes, 20).proportion_ci(method="wilson"))
    # The worked examples of Newcombe (1998), method 10.
    for ours, theirs, interval in (((56, 70), (48, 80), (0.0524, 0.3339)), ((10, 10), (0, 20), (0.6791, 1))):
        difference = share_difference(ours, theirs)
        assert (difference["low"], difference["high"]) == pytest.approx(interval, abs=1e-4)


def test_modes_come_in_shuffled_rounds_and_an_open_round_is_not_shown(reacher, tmp_path):
    controller = loaded(reacher)
    trials = Trials(controller, tmp_path)
    modes = run(trials, controller, 30)
    shown = trials.results
    modes += run(trials, controller, 2)
    trials.begin()
    redone = controller.mode
    trials.score("discarded")
    assert trials.results == shown

    resumed = Trials(controller, tmp_path)
    modes += run(resumed, controller, 28)
    assert resumed.done
    assert modes[32] == redone
    rounds = [tuple(modes[at : at + 3]) for at in range(0, 60, 3)]
    assert all(sorted(each) == sorted(MODES) for each in rounds)
    assert len(set(rounds)) > 1
    assert {mode: (each.successes, each.discarded) for mode, each in resumed.results.modes.items()} == {
        mode: (20 * (mode != "policy"), mode == redone) for mode in MODES
    }
    assert resumed.results.verdicts() == [
        f"{mode} did better than the policy alone." for mode in ("Always plan", "Gated")
    ]

    with pytest.raises(ForesightError, match="Something else has changed"):
        run(trials, controller, 1)
    other = Trials(loaded(reacher, candidates=3), tmp_path)
    assert (other.progress, "a new series" in next(other.notes())) == ("Trial 1 of 60", True)
    with pytest.raises(SettingsError, match="Choose from"):
        Trials(controller, tmp_path, modes=["gate"])
    trials.file.write_text("<<<<<<< HEAD")
    with pytest.raises(ForesightError, match="Restore it from git"):
        Trials(controller, tmp_path)


def test_an_outcome_goes_to_the_last_episode_that_ran(reacher, tmp_path):
    served = loaded(reacher, record=tmp_path)
    trials, folders = Trials(served, tmp_path), []
    trials.begin(refused := served.fork())
    with pytest.raises(ObservationError):
        refused.decide({})
    with pytest.raises(ForesightError, match="No episode has run"):
        trials.score("success")

    for seed in (1, 2):
        trials.begin(connection := served.fork())
        connection.decide(views(seed)[0])
        folders.append(connection.finish())
    trials.begin(refused)
    trials.score("failure")
    assert trials.change_last() == "success"
    assert not (folders[0] / OUTCOME).exists()
    assert read_json(folders[1] / OUTCOME)["success"] is True
    with pytest.raises(ForesightError, match="No episode has run"):
        trials.score("success")


def test_a_series_through_the_command(reacher_copy, monkeypatch):
    workspace = reacher_copy
    command = ["trial", "data/bundle", "--trials", "2", "--port", "0", "--skip-wiring-check"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([SCRIPTS / "foresightil", *command], cwd=workspace.root, text=True, **pipes) as process:
        told = []

        def wait_for(pattern):
            for line in process.stderr:
                told.append(line)
                if found := re.search(pattern, line):
                    return found
            pytest.fail("".join(told))

        def press(key, answer):
            print(key, file=process.stdin, flush=True)
            wait_for(answer)

        url = wait_for(r"ws://127\.0\.0\.1:\d+")[0]
        press("s", "No episode has run")
        for seed, key in enumerate("sdfss"):
            with connect(url) as client:
                replies = [client.recv(), *(client.send(pack(view)) or client.recv() for view in views(seed)[:2])]
                press(key, "Saved")
                replies.append(client.send(pack(views(seed)[2])) or client.recv())
                press(key, "No episode has run")
            assert not any(unpack(reply).keys() & {"mode", "planned", "gate", "seconds"} for reply in replies)
        printed, rest = process.communicate("q")
    assert process.returncode == 0
    assert not re.search(r"\b(policy|plan|gated)\b", "".join(told) + rest)
    assert Counter(re.findall(r"\d of 1 ", printed)) == {"1 of 1 ": 2, "0 of 1 ": 1}
    assert "do not tell gated and the policy alone apart" in printed
    assert "Trial 5 of 6 is next" in printed

    (ledger,) = workspace.trials.iterdir()
    recordings = workspace.root / re.search(r"`foresightil add (data/raw/\S+)`", printed)[1]
    entries = read_json(ledger)["entries"]
    assert [read_json(recordings / each["recording"] / HEADER)["about"]["mode"] for each in entries] == [
        each["mode"] for each in entries
    ]
    add_source(workspace, recordings, {})
    rows = [row for row in catalog_rows(workspace) if row.source.startswith("trials")]
    assert Counter((row.role, row.frames) for row in rows if not row.excluded) == {("play", 17): 4}

    monkeypatch.chdir(workspace.root)
    (again,) = json.loads(CliRunner().invoke(app, ["trial", "data/bundle", "--results", "--json"]).stdout)
    assert sum(each["successes"] for each in again["modes"].values()) == 2


def test_trials_replace_unmeasured_on_the_card_and_more_of_them_make_a_new_version(hub, reacher_copy, capsys):
    workspace, repo, controller = reacher_copy, "someone/reacher", loaded(reacher_copy)

    def published():
        version = publish(workspace, repo).publication.version
        print_outcome(workspace, evaluated=False)
        return version, hub.files(f"models/{repo}", version)["README.md"].decode(), capsys.readouterr().out

    trials = Trials(controller, workspace.trials, trials=8)
    run(trials, controller, 2, succeeds=("policy", "plan"))
    version, *said = published()
    assert (version, ["unmeasured" in text for text in said]) == ("v1", [True, True])

    run(trials, controller, 22, succeeds=("policy", "plan"))
    version, *said = published()
    assert (version, ["unmeasured" in text for text in said]) == ("v2", [False, False])
    assert all("8 blind trials of each mode, with 8 candidates" in text and "Gated did worse" in text for text in said)

    trials.file.unlink()  # as in a clone that has not pulled it
    assert not publish(workspace, repo).is_new
