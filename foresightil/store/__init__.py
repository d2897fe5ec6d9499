"""What a workspace keeps: sources, episodes, the LeRobot dataset, features and latents."""
