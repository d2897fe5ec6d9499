"""How each model is trained and checked, and how the gate is calibrated."""
