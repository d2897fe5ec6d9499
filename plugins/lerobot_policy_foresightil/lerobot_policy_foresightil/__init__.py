"""A ForesightIL bundle as a LeRobot policy. Every LeRobot command imports this, so it does as little as it can."""

from draccus.wrappers.field_wrapper import FieldWrapper

from lerobot_policy_foresightil.configuration_foresightil import ForesightILConfig

__all__ = ["ForesightILConfig"]

# LeRobot's parser hands argparse unions as types. It never calls them, but Python 3.14 refuses them, and with that
# every LeRobot command.
_options = FieldWrapper.get_arg_options
FieldWrapper.get_arg_options = lambda field: _options(field) | {"type": str}  # type: ignore[method-assign, assignment]
