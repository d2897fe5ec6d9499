"""Wording that the terminal and the report share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping


def printable(text: str) -> str:
    """Names and tasks come from other people's files, and must not steer what shows them."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def signed_interval(difference: Mapping[str, float]) -> str:
    return "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format_map(difference)


def by_kind[T](items: Iterable[T], remark: Callable[[T], str]) -> list[list[T]]:
    """Grouped by the kind of their finding or fault, which is what stands before its colon."""
    kinds = defaultdict(list)
    for item in items:
        kinds[remark(item).partition(": ")[0]].append(item)
    return list(kinds.values())
