"""A ForesightIL bundle as a LeRobot policy. Every LeRobot command imports this, so it only registers the options."""

from lerobot_policy_foresightil.configuration_foresightil import ForesightILConfig

__all__ = ["ForesightILConfig"]
