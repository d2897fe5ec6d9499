"""Independent random streams from one seed."""

from foresightil.files import hash_value


def derive_seed(*parts: int | str) -> int:
    """A seed for one purpose. Hashing keeps recorded, training and evaluation starts apart for any user seed."""
    return int(hash_value(parts)[:15], 16)
