"""Choose a bundle's default mode. It is gated only where the evidence allows."""

from collections.abc import Mapping

from foresightil.spec import Mode

MAX_RELATIVE_ERROR = 0.9
MIN_RANK_CORRELATION = 0.3


def passes(stage: str, metrics: Mapping[str, float]) -> bool:
    """The held-out check of the `world_model` or the `value` stage. NaN fails."""
    if stage == "world_model":
        return metrics["held_out_relative_error"] <= MAX_RELATIVE_ERROR
    return metrics["held_out_rank_correlation"] >= MIN_RANK_CORRELATION


def default_mode(
    world_model: Mapping[str, float], value: Mapping[str, float], calibration: Mapping[str, float]
) -> tuple[Mode, str]:
    """The mode and its reason, from the three stages' metrics."""
    faults = []
    if not passes("world_model", world_model):
        error = world_model["held_out_relative_error"]
        faults.append(
            f"the world model failed its held-out check (its error is {error:.2f} of that of predicting no change; "
            f"the limit is {MAX_RELATIVE_ERROR})"
        )
    if not passes("value", value):
        correlation = value["held_out_rank_correlation"]
        faults.append(
            f"the value failed its held-out check (its rank correlation with progress is {correlation:.2f}; "
            f"it needs {MIN_RANK_CORRELATION})"
        )
    measured = "without a simulator, the benefit of planning is unmeasured"
    if "gain_mean" in calibration:
        measured = (
            "gating changed the score by {gain_mean:+.3f} (95% interval {gain_low:+.3f} to {gain_high:+.3f}) "
            "over {episodes} closed-loop episodes"
        ).format(**calibration)
        if calibration["gain_mean"] < 0:
            faults.append(f"planning did harm: {measured}")
    if faults:
        return "policy", "; ".join(faults)
    return "gated", f"the world model and the value passed their held-out checks; {measured}"
