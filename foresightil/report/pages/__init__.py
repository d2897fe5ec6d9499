"""The page's templates, and how they are filled."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from foresightil.files import short
from foresightil.spec import MODE_TITLES
from foresightil.text import counted, printable

FOLDER = Path(__file__).parent
LONGEST_TEXT = 400


def render(contents: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "short": short, "shown": format}
    script = (FOLDER / "page.js").read_text(encoding="utf-8")
    # The browser runs no script but the one with this hash.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("page.html").render(
        contents, script=Markup(script), script_hash=digest, mode_titles=MODE_TITLES
    )


def _plain(value: Any) -> Any:
    """Any text may be from a user's files, and so of any length and any characters."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value[:LONGEST_TEXT]) + "…" * (len(value) > LONGEST_TEXT)
