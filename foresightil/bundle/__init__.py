"""A bundle: one folder with everything that a controller needs, and its lineage."""
