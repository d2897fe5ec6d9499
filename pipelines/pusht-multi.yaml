# Push-T with a goal pose for each episode, given to the controller as a picture.
extends: [pusht]
simulator: pusht-multi
goals: per_episode
