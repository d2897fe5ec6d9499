"""The formats that are HDF5 files."""
