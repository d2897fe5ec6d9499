"""Closed-loop runs and their statistics."""
