"""LeRobot's batches in, actions out, with one Controller for each environment."""

from itertools import count
from pathlib import Path
from typing import Any, NoReturn, Self, cast

import numpy as np
import torch
from jaxtyping import Float
from lerobot.configs import PreTrainedConfig
from lerobot.policies import PreTrainedPolicy
from torch import Tensor

from foresightil import Controller
from foresightil.control.prompts import goal_in
from foresightil.errors import ObservationError, SettingsError
from foresightil.spec import Mode, Observation
from lerobot_policy_foresightil.configuration_foresightil import ForesightILConfig, refuse_training

PASSED_ON = ("fraction", "hold_fraction", "candidates", "horizon", "deadline", "record", "check_wiring", "any_size")


class ForesightILPolicy(PreTrainedPolicy):
    config_class = ForesightILConfig
    name = "foresightil"
    config: ForesightILConfig

    def __init__(self, config: ForesightILConfig, **_: Any) -> None:
        super().__init__(config)
        if config.use_amp or config.dtype:
            raise SettingsError("A bundle runs as it was calibrated. Leave out --policy.use_amp and --policy.dtype.")
        if config.seed is not None and config.seed < 0:
            raise SettingsError(f"--policy.seed is {config.seed}. Give 0 or more.")
        options = {name: getattr(config, name) for name in PASSED_ON}
        mode = cast(Mode | None, config.mode)
        self.controller = Controller.from_pretrained(config.bundle.folder, mode, device=config.device, **options)
        if config.task is not None:
            self._goal(config.task)  # refused now, before a robot connects
        self.controller.warm_up()
        self.episodes: list[Controller] = []
        """One for each environment, from the first observation after a reset."""
        self._goals: list[str] = []
        # lerobot-eval seeds its environments in the same way, so each episode's noise is as in our evaluator.
        self._seeds = count(torch.initial_seed() if config.seed is None else config.seed)

    @classmethod
    def from_pretrained(
        cls,
        pretrained_name_or_path: str | Path,
        *,
        config: PreTrainedConfig | None = None,
        revision: str | None = None,
        **_: Any,
    ) -> Self:
        config = config or ForesightILConfig()
        config.pretrained_path = Path(pretrained_name_or_path)
        config.pretrained_revision = revision or config.pretrained_revision
        return cls(cast(ForesightILConfig, config)).eval()

    def reset(self) -> None:
        """LeRobot does not say when the last episode is over; that one's recording closes itself at exit."""
        while self.episodes:
            self.episodes.pop().finish()

    def select_action(self, batch: dict[str, Any], **_: Any) -> Float[Tensor, "batch action"]:
        observations = self._observations(batch)
        texts = batch.get("task") or ""
        goals = [self._goal(text) for text in ([texts] * len(observations) if isinstance(texts, str) else texts)]
        if not self.episodes:
            self._start(goals)
        if len(goals) != len(self.episodes):
            raise ObservationError(f"A batch of {len(goals)} follows one of {len(self.episodes)}. Call reset() first.")
        for episode, before, goal in zip(self.episodes, self._goals, goals, strict=True):
            if goal != before:
                episode.reset(next(self._seeds), task=goal)
        self._goals = goals
        actions = [episode.select_action(seen) for episode, seen in zip(self.episodes, observations, strict=True)]
        return torch.from_numpy(np.stack(actions))

    def chunk_inference_spec(self) -> NoReturn:
        """Real-time chunking and the policy server ask this first."""
        raise SettingsError(
            "A bundle must see each control step in turn, to keep its history and its action limits. "
            "To run it on another machine, use `foresightil serve`."
        )

    def predict_action_chunk(self, batch: dict[str, Any], **_: Any) -> NoReturn:
        self.chunk_inference_spec()

    forward = get_optim_params = _save_pretrained = refuse_training

    def _start(self, goals: list[str]) -> None:
        if len(goals) > 1 and (self.config.record or self.config.hold_fraction):
            raise SettingsError(
                "--policy.record and --policy.hold_fraction need --eval.batch_size=1. In a batch, LeRobot repeats a "
                "finished episode's last frame until all have finished, and those frames would count."
            )
        self._goals = goals
        for goal in goals:
            self.episodes.append(self.controller.fork())
            self.episodes[-1].reset(next(self._seeds), task=goal)

    def _goal(self, text: str) -> str:
        name = text if self.config.task is None else self.config.task
        if (goal := goal_in(self.controller.goals, name)) is not None:
            return goal
        if self.config.task is None and self.controller.default_goal is not None:
            return self.controller.default_goal
        raise SettingsError(
            f"This bundle has no goal {name!r}. Give one of {list(self.controller.goals)} as --task or --policy.task."
        )

    def _observations(self, batch: dict[str, Any]) -> list[Observation]:
        spec = self.controller.spec
        if missing := [key for key in spec.shapes if key not in batch]:
            raise ObservationError(
                f"The bundle needs {missing}, and got {[key for key in batch if key.startswith('observation.')]}. "
                f"""Say which is which with --rename_map='{{"THEIRS": "{missing[0]}"}}'."""
            )
        columns = [_pixels(key, batch[key]) if key in spec.cameras else batch[key].cpu().numpy() for key in spec.shapes]
        return [dict(zip(spec.shapes, row, strict=True)) for row in zip(*columns, strict=True)]


def _pixels(key: str, images: Float[Tensor, "batch 3 height width"]) -> np.ndarray:
    """The camera's own bytes again, which LeRobot divided by 255."""
    darkest, brightest = images.aminmax()
    if images.ndim != 4 or not images.is_floating_point() or not 0 <= darkest <= brightest <= 1:
        raise ObservationError(
            f"{key!r} must be floats from 0 to 1, batch x 3 x height x width, as LeRobot makes them. "
            f"It is {images.dtype} from {darkest:g} to {brightest:g}, with shape {tuple(images.shape)}."
        )
    return images.mul(255).round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous().cpu().numpy()
