# A real robot: no simulator, and the first source sets the cameras, state, action and rate.
simulator: null
