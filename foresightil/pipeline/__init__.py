"""The stages of `dvc.yaml`, and what drives them."""
