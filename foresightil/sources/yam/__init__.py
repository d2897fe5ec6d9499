"""The YAM vendor's recorder."""
