"""GELLO's pickles."""
