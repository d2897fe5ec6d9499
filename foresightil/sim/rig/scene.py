"""The table, the arms and the things on it, as a MuJoCo model of primitives."""

import math
from functools import cache

import mujoco

from foresightil.sim import simulator_spec
from foresightil.sim.rig.kinematics import BASES, FOREARM, HAND, LIMITS, SHOULDER_HEIGHT, UPPER_ARM

SPEC = simulator_spec("rig")
SUBSTEPS = 12
"""Of plain Euler. An implicit integrator needs fewer, but damps the joints after friction is solved: grasps creep."""
FINGER_TRAVEL = 0.045
HALF_OBJECT = 0.018
POT_RADIUS, POT_HEIGHT, POT_WALL, POT_SIDES = 0.064, 0.08, 0.006, 12
"""The radius is the inner one."""
LID_RADIUS, HALF_LID = 0.084, 0.004
KNOB_HEIGHT = 0.026
"""Of where the knob is held, above the middle of the lid."""
# Stiffness, damping and greatest torque. Each joint trails its target by about 50 ms.
SERVOS = [(400, 20, 28)] * 3 + [(60, 3, 10)] * 3
AXES = ["0 0 1", "0 1 0", "0 1 0", "0 1 0", "0 0 1", "1 0 0"]


@cache
def rig_model() -> mujoco.MjModel:
    """Shared by every episode of a process, so nothing may change it."""
    return mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="{1 / (SPEC.fps * SUBSTEPS)}" integrator="Euler" cone="elliptic" impratio="10"
          tolerance="1e-6"/>
  <size memory="2M"/>
  <statistic extent="1"/>
  <visual>
    <global offwidth="128" offheight="96"/>
    <quality shadowsize="0" offsamples="0" numslices="16" numstacks="2" numquads="1"/>
    <map znear="0.01" zfar="5"/>
    <headlight active="0"/>
  </visual>
  <default>
    <geom solref="0.012 1" solimp="0.95 0.99 0.001" friction="0.7" density="600"/>
    <joint armature="0.03"/>
    <default class="drawn"><geom contype="0" conaffinity="0"/></default>
    <default class="link"><geom rgba="0.85 0.85 0.87 1"/></default>
    <default class="motor"><geom rgba="0.2 0.2 0.22 1"/></default>
    <default class="finger"><geom rgba="0.1 0.1 0.11 1" friction="1.2 0.01" condim="4"/></default>
  </default>
  <worldbody>
    <light name="lamp" directional="true" castshadow="false" specular="0 0 0"/>
    <camera name="top" pos="0.52 0 0.66" xyaxes="0 1 0 -0.915 0 0.4" fovy="40"/>
    <camera name="onlooker" pos="0.95 0 0.66" xyaxes="0 1 0 -0.58 0 0.81" fovy="44"/>
    <geom type="plane" size="2 2 4" rgba="0.72 0.6 0.45 1"/>
    <geom class="drawn" type="box" pos="0.26 0.24 0" size="0.16 0.125 0.0005" rgba="0.42 0.6 0.45 1"/>
    <geom class="drawn" type="box" pos="0.26 -0.24 0" size="0.16 0.125 0.0005" rgba="0.92 0.9 0.84 1"/>
    {"".join(map(_arm, BASES))}
    {_things()}
  </worldbody>
  <contact>{"".join(map(_exclusions, BASES))}</contact>
  <equality>
    {"".join(f'<joint joint1="{arm}_finger_0" joint2="{arm}_finger_1" solref="0.012 1"/>' for arm in BASES)}
  </equality>
  <actuator>{"".join(map(_servos, BASES))}</actuator>
</mujoco>""")


def _arm(arm: str) -> str:
    x, y = BASES[arm]
    joints = [
        f'<joint name="{arm}_{number}" axis="{axis}" range="{low} {high}"/>'
        for number, (axis, (low, high)) in enumerate(zip(AXES, LIMITS[:6], strict=True))
    ]
    fingers = "".join(
        f"""<body name="{arm}_finger_{number}" gravcomp="1">
          <joint name="{arm}_finger_{number}" type="slide" axis="0 {side} 0" range="0 {FINGER_TRAVEL}" armature="0.5"/>
          <geom class="finger" type="box" pos="{HAND - 0.033} {side * 0.004} 0" size="0.043 0.004 0.01"/>
        </body>"""
        for number, side in enumerate((1, -1))
    )
    return f"""
    <geom class="motor" type="box" pos="{x} {y} 0.015" size="0.045 0.045 0.015"/>
    <body pos="{x} {y} {SHOULDER_HEIGHT}" gravcomp="1">{joints[0]}
      <geom class="motor" type="cylinder" fromto="0 -0.035 0 0 0.035 0" size="0.036"/>
      <body gravcomp="1">{joints[1]}
        <geom class="link" type="capsule" fromto="0 0 0.02 0 0 {UPPER_ARM}" size="0.024"/>
        <body pos="0 0 {UPPER_ARM}" gravcomp="1">{joints[2]}
          <geom class="link" type="capsule" fromto="0 0 0 {FOREARM} 0 0" size="0.02"/>
          <body name="{arm}_hand" pos="{FOREARM} 0 0" gravcomp="1">{"".join(joints[3:])}
            <geom class="motor" type="box" pos="0.025 0 0" size="0.035 0.022 0.022"/>
            <geom class="motor" type="box" pos="0.067 0 0" size="0.008 0.053 0.014"/>
            <site name="{arm}_tip" pos="{HAND} 0 0" group="5"/>
            <camera name="{arm}_wrist" pos="0.05 0 0.06" xyaxes="0 -1 0 0.34 0 0.94" fovy="70"/>
            {fingers}
          </body>
        </body>
      </body>
    </body>"""


def _exclusions(arm: str) -> str:
    return f'<exclude body1="{arm}_finger_0" body2="{arm}_finger_1"/>'


def _servos(arm: str) -> str:
    joints = "".join(
        f'<position joint="{arm}_{number}" kp="{stiffness}" kv="{damping}" forcerange="{-torque} {torque}"/>'
        for number, (stiffness, damping, torque) in enumerate(SERVOS)
    )
    # The gear makes the target a share of the travel. It squeezes an object with about 10 N a finger.
    return joints + f'<position joint="{arm}_finger_0" gear="{1 / FINGER_TRAVEL}" kp="2.2" kv="0.12"/>'


def _things() -> str:
    middle, outer = POT_RADIUS + POT_WALL / 2, POT_RADIUS + POT_WALL
    half_side = outer * math.tan(math.pi / POT_SIDES)
    walls = "".join(
        f"""<geom type="box" pos="{middle * math.cos(angle)} {middle * math.sin(angle)} {POT_HEIGHT / 2}"
          euler="0 0 {angle}" size="{POT_WALL / 2} {half_side} {POT_HEIGHT / 2}" rgba="0.55 0.57 0.62 1"/>"""
        for angle in (2 * math.pi * side / POT_SIDES for side in range(POT_SIDES))
    )
    return f"""
    <body name="pot" mocap="true">{walls}
      <geom class="drawn" type="cylinder" size="{outer} 0.001" rgba="0.27 0.28 0.32 1"/>
    </body>
    <body name="cube"><freejoint name="cube"/>
      <geom type="box" size="{HALF_OBJECT} {HALF_OBJECT} {HALF_OBJECT}" rgba="0.9 0.12 0.1 1"/>
    </body>
    <body name="can"><freejoint name="can"/>
      <geom type="cylinder" size="{HALF_OBJECT + 0.001} {HALF_OBJECT}" rgba="0.1 0.3 0.95 1"/>
    </body>
    <body name="lid"><freejoint name="lid"/>
      <geom type="cylinder" size="{LID_RADIUS} {HALF_LID}" rgba="0.95 0.78 0.15 1"/>
      <geom type="cylinder" fromto="0 0 {HALF_LID} 0 0 {KNOB_HEIGHT + 0.014}" size="0.015" rgba="0.4 0.15 0.45 1"/>
    </body>"""
