"""Readers of raw recordings. Every format yields the same `Episode`."""
