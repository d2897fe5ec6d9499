"""Which goal a client's text asks for."""

from collections.abc import Sequence


def goal_in(goals: Sequence[str], prompt: str | None) -> str | None:
    if prompt in goals:
        return prompt
    alike = [name for name in goals if plain(name) == plain(prompt or "")]
    return alike[0] if len(alike) == 1 else None


def plain(prompt: str) -> str:
    return " ".join(prompt.split()).casefold()
