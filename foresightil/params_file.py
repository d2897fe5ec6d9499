"""Read, write and edit `params.yaml`, and find the recipes that it starts from."""

import io
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, CommentedMap, YAMLError

from foresightil.errors import SettingsError
from foresightil.files import write_text
from foresightil.settings import Settings, validate

_PACKAGE = Path(__file__).parent
# A wheel carries copies of `dvc.yaml` and `pipelines/`; a checkout has them at its root.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
MAX_YAML_BYTES = 1 << 20


def read_yaml(path: Path, keep_comments: bool = False) -> Any:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise SettingsError(f"{path.name} is larger than the limit of 1 MB.")
    try:
        # UTF-8 and YAML 1.2, as DVC reads it, so that both see the same values.
        return YAML(typ="rt" if keep_comments else "safe").load(path.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (YAMLError, RecursionError) as error:
        raise SettingsError(f"{path.name} is not valid YAML: {error}") from None


def write_yaml(path: Path, document: Any) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(document, text)
    write_text(path, text.getvalue())


def read_settings(path: Path, assignments: Sequence[str] = ()) -> Settings:
    """The file's settings with `KEY=VALUE` assignments applied. Nothing is written."""
    document = _assigned(read_yaml(path), assignments)
    settings = validate(Settings, document, f"{path.name} with {' '.join(assignments)}" if assignments else path.name)
    if missing := [key for key in Settings.model_fields if key not in document]:
        raise SettingsError(f"{path.name} lacks {', '.join(missing)}. `foresightil init` writes a complete file.")
    return settings


def assign(path: Path, assignments: Sequence[str]) -> None:
    write_yaml(path, _assigned(read_yaml(path, keep_comments=True), assignments))


def write_settings(path: Path, settings: Settings) -> None:
    write_yaml(path, _commented(settings))


def recipe_settings(name: str) -> Settings:
    return validate(Settings, _recipe_values(name), f"the recipe {name}")


def simulator_name(settings: Settings) -> str | None:
    """The workspace's simulator or, while it trains without one, its recipe's."""
    return settings.simulator or recipe_settings(settings.recipe).simulator


def _recipe_values(name: str) -> dict[str, Any]:
    recipes = {path.stem: path for path in sorted((TEMPLATES / "pipelines").glob("*.yaml"))}
    if name not in recipes:
        raise SettingsError(f"There is no recipe {name!r}. Choose {', '.join(recipes)}.")
    values = read_yaml(recipes[name])
    return reduce(merged, [*map(_recipe_values, values.pop("extends", [])), values, {"recipe": name}])


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    nested = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **changes, **nested}


def _assigned(document: Any, assignments: Sequence[str]) -> Any:
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (equals and key.strip() and text.strip()):
            raise SettingsError(f"--set takes KEY=VALUE, such as gate.fraction=0.5, not {assignment!r}.")
        *sections, name = key.strip().split(".")
        try:
            section = document
            for part in sections:
                section = section.setdefault(part, {})
            section[name] = YAML(typ="safe").load(text)
        except AttributeError, TypeError:
            raise SettingsError(f"{key} is not a setting.") from None
        except YAMLError:
            raise SettingsError(f"The value of {key} is not valid YAML: {text!r}.") from None
    return document


def _commented(section: BaseModel) -> CommentedMap:
    document = CommentedMap()
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, list):
            value = YAML().seq(value)
            value.fa.set_flow_style()
        document[name] = _commented(value) if isinstance(value, BaseModel) else value
        if field.description:
            document.yaml_add_eol_comment(field.description, name, column=0)
    return document
