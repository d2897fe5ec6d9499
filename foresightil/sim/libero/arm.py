"""One control step of LIBERO's arm, with robosuite's results to the last bit and without its repeated work.

robosuite runs MuJoCo's forward pass three times for each step of physics, and polls dozens of sensors after it.
"""

from typing import Any

import mujoco
import numpy as np
from robosuite.utils.control_utils import nullspace_torques, opspace_matrices, orientation_error

ARM = slice(7)
"""Its joints are the model's first."""


def drive(env: Any, action: np.ndarray) -> None:
    model, data, robot = env.sim.model._model, env.sim.data._data, env.robots[0]
    mujoco.mj_step1(model, data)
    robot.control(action, policy_step=True)  # which sets the hand's target
    mujoco.mj_step2(model, data)

    control, hand, limits = robot.controller, robot.eef_site_id, robot.torque_limits
    motors, fingers = np.array(robot._ref_joint_actuator_indexes), np.array(robot._ref_joint_gripper_actuator_indexes)
    least, most = model.actuator_ctrlrange[fingers].T
    middle, reach = 0.5 * (most + least), 0.5 * (most - least)
    place, turn, angles, speeds = data.site_xpos[hand], data.site_xmat[hand].reshape(3, 3), data.qpos[ARM], data.qvel
    jacobian, inertia = np.empty((6, model.nv)), np.empty((model.nv, model.nv))
    linear, angular = jacobian[:3], jacobian[3:]
    for _ in range(int(env.control_timestep / env.model_timestep) - 1):
        mujoco.mj_step1(model, data)
        mujoco.mj_jacSite(model, data, linear, angular, hand)
        mujoco.mj_fullM(model, inertia, data.qM)
        # In robosuite's memory order, on which the rounding depends.
        mass, full, *parts = map(
            np.asfortranarray, (inertia[ARM, ARM], jacobian[:, ARM], linear[:, ARM], angular[:, ARM])
        )
        _, moving, turning, nullspace = opspace_matrices(mass, full, *parts)
        force = (control.goal_pos - place) * control.kp[:3] - linear.dot(speeds) * control.kd[:3]
        torque = orientation_error(control.goal_ori, turn) * control.kp[3:] - angular.dot(speeds) * control.kd[3:]
        torques = full.T.dot(np.concatenate([moving.dot(force), turning.dot(torque)])) + data.qfrc_bias[ARM]
        torques += nullspace_torques(mass, nullspace, control.initial_joint, angles, speeds[ARM])
        data.ctrl[motors] = torques.clip(*limits)
        data.ctrl[fingers] = middle + reach * robot.gripper.format_action(action[6:])
        mujoco.mj_step2(model, data)
