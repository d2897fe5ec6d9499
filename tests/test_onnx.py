"""ONNX Runtime decides as torch does, and exports nothing once the robot is moving."""

import sys

import numpy as np
import pytest
import torch
from replaying import STATES, TARGETS, assert_alike, episode, specialists

from foresightil import Controller
from foresightil.errors import SettingsError
from foresightil.sim.pusht import PushT


def both(bundle, monkeypatch, **options):
    options |= {"mode": "gated", "fraction": 1.0, "candidates": 4, "device": "cpu", "check_wiring": False}
    controllers = [Controller.from_pretrained(bundle, onnx=onnx, **options) for onnx in (True, False)]
    monkeypatch.delattr(torch.onnx, "export")
    return controllers


def test_it_decides_alike_from_pictures_in_every_mode(pusht, monkeypatch, capfd):
    fast, plain = both(pusht / "data/bundle", monkeypatch, horizon=2)
    assert capfd.readouterr() == ("", "")
    seen = [PushT(seed).observe() for seed in range(4)]
    for mode in ("gated", "plan", "policy"):
        fast.mode = plain.mode = mode
        ours, theirs = episode(fast.fork(), seen), episode(plain, seen)
        assert np.allclose([each.chunk for each in ours], [each.chunk for each in theirs], atol=0.01)  # of 512
        assert [each.score or 0 for each in ours] == pytest.approx([each.score or 0 for each in theirs], rel=1e-3)


def test_it_holds_specialists_of_another_kind(tmp_path, monkeypatch):
    controllers = both(specialists(tmp_path, "vqbet", "error").data / "bundle", monkeypatch, horizon=1)
    for task in TARGETS:
        assert_alike(*(episode(each, STATES, task=task) for each in controllers))


def test_without_its_libraries_it_says_what_to_install(reacher, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "foresightil.control.onnx_graph", raising=False)
    with pytest.raises(SettingsError, match=r"onnxruntime.*\[onnx\]"):
        Controller.from_pretrained(reacher.data / "bundle", device="cpu", onnx=True)
