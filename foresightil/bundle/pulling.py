"""Copy a published bundle into a folder of the user's."""

from contextlib import suppress
from pathlib import Path

from foresightil.bundle.layout import CARD, PUBLICATION, BundleFiles, listed, write_files
from foresightil.bundle.published import Published
from foresightil.errors import BundleError
from foresightil.files import CONFIG, file_names, replacing_folder

COPY_SECONDS = 5


def pull(published: Published, folder: Path) -> BundleFiles:
    """It replaces only what can be had again: a bundle that was pulled, or this same one."""
    folder = folder.expanduser().resolve()
    bundle = published.files()
    if folder.exists() and not _is_replaceable(folder, bundle):
        raise BundleError(
            f"{folder} holds something other than a pulled bundle, which would be lost. Name another DIR."
        )
    files = ({CARD: card} if (card := published.card()) else {}) | listed(bundle.read_all())
    if folder == Path.cwd() or folder.is_mount() or any(folder.glob(".*")):
        write_files(folder, files)  # not swapped, since the folder itself must stay; its list is written last
    else:
        with replacing_folder(folder) as draft:
            write_files(draft, files)
    return BundleFiles.open(folder)


def _is_replaceable(folder: Path, new: BundleFiles) -> bool:
    if not folder.is_dir():
        return False
    if not any(folder.glob("[!.]*")):
        return True
    with suppress(BundleError):
        old = BundleFiles.open(folder)
        is_all = set(file_names(folder)) <= {*old.hashes, CONFIG, CARD}
        # The list was written last, so a card that is newer has been edited.
        card, config = folder / CARD, folder / CONFIG
        is_edited = card.exists() and card.stat().st_mtime > config.stat().st_mtime + COPY_SECONDS
        return is_all and not is_edited and (PUBLICATION in old.hashes or old.id == new.id)
    return False
