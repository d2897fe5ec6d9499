"""Writing a card on the Hub, in which users' text stays text and the owner's own additions stay."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from foresightil.errors import HubError

START, END = "<!-- foresightil: written by `publish` from here -->", "<!-- foresightil: to here -->"
_OURS = re.compile(rf"^{re.escape(START)}\r?$.*?^{re.escape(END)}\r?$", re.MULTILINE | re.DOTALL)
_FRONT = re.compile(r"\s*---\r?\n(.*?)\r?\n---[ \t]*(\r?\n|$)", re.DOTALL)
_PLAIN = re.compile(r"[\w./:,'()+-]+( [\w./:,'()+-]+)*")
_LINK = re.compile(r"(?=://|@)|(?<=www)(?=\.)", re.IGNORECASE)


def literal(text: str) -> str:
    """For a name or a task, which must not become a link, a tag, a formula or another table cell."""
    if _PLAIN.fullmatch(text):
        return f"`{text}`"
    return f"<code>{as_text(text)}</code>"


def as_text(sentence: str) -> str:
    """For a sentence that may hold such a name."""
    # Markdown finds addresses even in escaped text, unless a tag parts them.
    return "<wbr>".join(
        re.sub(r"[^\w ,]|_", lambda found: f"&#{ord(found[0])};", part) for part in _LINK.split(sentence)
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def is_ours(card: bytes | None) -> bool:
    return bool(_OURS.search(_text(card)))


def updated(last: bytes | None, metadata: Mapping[str, Any], body: str) -> bytes:
    """The last card, with our part of it replaced. A licence or a paragraph that its owner added is kept."""
    from huggingface_hub import CardData
    from ruamel.yaml import YAML, YAMLError

    text, theirs = _text(last), dict[str, Any]()
    if front := _FRONT.match(text):
        try:
            text, theirs = text[front.end() :], dict(**YAML(typ="safe").load(front[1]) or {})
        except YAMLError, TypeError:
            raise HubError(
                "The metadata at the top of README.md on the Hub is not valid YAML. Mend it there."
            ) from None
    merged = {**theirs, **metadata}
    for key in ("tags", "datasets"):
        if isinstance(theirs.get(key), list):
            merged[key] = list(dict.fromkeys([*theirs[key], *metadata.get(key, [])]))
    part = f"{START}\n\n{body}\n\n{END}"
    text = _OURS.sub(lambda _: part, text, count=1) if _OURS.search(text) else f"{text.strip()}\n\n{part}"
    return f"---\n{CardData(**merged).to_yaml()}\n---\n\n{text.strip()}\n".encode()


def _text(card: bytes | None) -> str:
    return (card or b"").decode("utf-8-sig", errors="replace")
