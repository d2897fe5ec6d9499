"""Diffusion Policy's zarr stores."""
