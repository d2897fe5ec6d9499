"""Comparisons over seeds, and what is only ever compared. No bundle loads any of it."""
