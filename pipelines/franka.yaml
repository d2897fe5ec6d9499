# A Franka as DROID records it and as openpi's DROID client drives it: two cameras, seven joints and the gripper in,
# joint velocities and the gripper's position out. That client takes chunks of 10 steps at 15 Hz and executes 8.
extends: [arm]
source:
  cameras: [exterior_image_1_left, wrist_image_left]
  state: [observation/robot_state/joint_positions, observation/robot_state/gripper_position]
  action: [action/joint_velocity, action/gripper_position]
dataset:
  fps: 15
timing: {chunk: 0.67, execute: 0.53, stride: 0.53}
features: {every: 0.13}
