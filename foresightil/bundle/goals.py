"""Goals that a user picked from the demonstrations, beside each task's own."""

from pydantic import BaseModel, TypeAdapter

GOALS = "goals.json"


class NamedGoal(BaseModel):
    place: str
    """EPISODE:FRAME"""
    latent: list[list[float]]


NamedGoals = TypeAdapter(dict[str, NamedGoal])
