"""From observations to actions: the planner, the gate and the controller."""
