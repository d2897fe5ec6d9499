"""One module for each stage of `dvc.yaml`, named after it, with a function `run(stage)`."""
