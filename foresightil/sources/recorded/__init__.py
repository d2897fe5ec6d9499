"""Episodes that a Controller recorded."""
