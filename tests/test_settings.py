import pytest
from helpers import REPOSITORY

from foresightil.errors import SettingsError
from foresightil.params_file import assign, read_settings, recipe_settings, write_settings


@pytest.fixture
def params(tmp_path):
    write_settings(tmp_path / "params.yaml", recipe_settings("pusht"))
    return tmp_path / "params.yaml"


def test_the_repository_is_a_pusht_workspace(params):
    assert (REPOSITORY / "params.yaml").read_text() == params.read_text()


@pytest.mark.parametrize("recipe", sorted(path.stem for path in (REPOSITORY / "pipelines").glob("*.yaml")))
def test_every_recipe_survives_the_file(recipe, tmp_path):
    write_settings(tmp_path / "params.yaml", recipe_settings(recipe))
    assert read_settings(tmp_path / "params.yaml") == recipe_settings(recipe)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("gate.fracton=0.5", "gate.fracton is not a setting. Did you mean gate.fraction?"),
        ("gates.fraction=0.5", "gates is not a setting. Did you mean gate?"),
        ("gate.fraction=1.5", "gate.fraction should be less than or equal to 1, but is 1.5"),
        ("gate.fraction=0,3", "gate.fraction should be a valid number"),
        ("gate.fraction=.nan", "gate.fraction should be a finite number"),
        ("policy.steps=true", "policy.steps should be a valid integer"),
        ("policy.steps=0", "policy.steps should be greater than or equal to 1"),
        ("timing.execute=0.3", "whole multiple of execute"),
        ("seed.x=1", "seed.x is not a setting"),
        ("gate=3", "gate should hold"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(params, assignment, message):
    with pytest.raises(SettingsError) as error:
        read_settings(params, [assignment])
    assert message in str(error.value)


def test_assigning_keeps_the_comments(params):
    params.write_text("# mine\n" + params.read_text())
    assign(params, ["gate.fraction=0.5", "simulator=null", "policy.learning_rate=1e-3"])
    settings = read_settings(params)
    assert (settings.gate.fraction, settings.simulator, settings.policy.learning_rate) == (0.5, None, 0.001)
    assert params.read_text().startswith("# mine\n")
    assert "# p, the share" in params.read_text()


def test_a_file_saved_on_windows_reads_the_same(params):
    params.write_bytes(b"\xef\xbb\xbf" + params.read_bytes().replace(b"\n", b"\r\n"))
    assert read_settings(params) == recipe_settings("pusht")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text + "seed: 3\n", "duplicate key"),
        (lambda text: text.replace("seed: 0\n", "", 1), "lacks seed"),
        (lambda text: text.replace("\n  crf", "\n\tcrf"), "not valid YAML"),
        (lambda text: "", "should hold"),
    ],
)
def test_a_damaged_file_says_how(params, edit, message):
    params.write_text(edit(params.read_text()))
    with pytest.raises(SettingsError, match=message):
        read_settings(params)
