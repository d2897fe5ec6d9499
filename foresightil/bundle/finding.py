"""From what a user typed to a bundle's files."""

from collections.abc import Collection
from pathlib import Path

from foresightil.bundle.layout import BundleFiles
from foresightil.errors import SettingsError
from foresightil.hub import named_on_hub


def find_bundle(given: str | Path, revision: str | None = None, only: Collection[str] | None = None) -> BundleFiles:
    """A folder, or OWNER/NAME[@VERSION] on the Hub. From there, `only` these files need to come."""
    named = named_on_hub(given, pinned=revision is not None)
    if revision is not None and (not named or named["revision"]):
        raise SettingsError(
            f"revision= goes with a Hub id such as OWNER/NAME, not with a folder or a @VERSION: {given}."
        )
    if not named:
        return BundleFiles.open(Path(given).expanduser())
    from foresightil.bundle.published import Published  # late: a folder needs none of the Hub's client

    return Published.find(named["repo"], named["revision"] or revision).files(only)
