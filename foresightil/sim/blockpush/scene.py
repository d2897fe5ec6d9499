"""The plane, the pusher, the cubes and the zones, as a MuJoCo model. Metres; the cubes travel along y."""

from functools import cache

import mujoco

from foresightil.sim import simulator_spec

SPEC = simulator_spec("blockpush")
SUBSTEPS = 10
HALF_CUBE, HALF_ZONE, PUSHER_RADIUS = 0.02, 0.06, 0.01
COLOURS = {"red": (1, 0.34, 0.35), "green": (0.34, 1, 0.35)}
ZONE_EDGE = 0.012
PLANE_FRICTION = 0.4
"""With more, MuJoCo's cubes hop and tumble as they slide. A slow push moves them the same way whatever it is."""


@cache
def board_model() -> mujoco.MjModel:
    """Shared by every episode of a process, so nothing may change it."""
    # The camera looks down at 45 degrees from beyond the zones. That shortens the long way to fit a square frame,
    # and a pusher at work stands behind its cube. Only the rod's low tip touches, so that cubes slide and do not tip.
    return mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option timestep="{1 / (SPEC.fps * SUBSTEPS)}" integrator="implicitfast" cone="elliptic" tolerance="1e-6"/>
  <size memory="256K"/>
  <statistic extent="1"/>
  <visual>
    <global offwidth="96" offheight="96"/>
    <quality shadowsize="0" offsamples="4" numslices="12" numstacks="2" numquads="1"/>
    <map znear="0.5" zfar="4"/>
    <headlight active="0"/>
  </visual>
  <default>
    <geom friction="1" solref="0.02 1" solimp="0.95 0.99 0.001"/>
    <default class="drawn"><geom contype="0" conaffinity="0" mass="0"/></default>
  </default>
  <worldbody>
    <light directional="true" castshadow="false" specular="0 0 0"/>
    <camera name="front" pos="0.4 1.03 1.08" xyaxes="-1 0 0 0 -0.7071 0.7071" fovy="21.5"/>
    <geom type="plane" friction="{PLANE_FRICTION}" priority="1" size="2 2 4" rgba="0.2 0.2 0.2 1"/>
    <body name="pusher">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom type="sphere" pos="0 0 0.012" size="{PUSHER_RADIUS}" mass="1" group="5"/>
      <geom class="drawn" type="cylinder" fromto="0 0 0.002 0 0 0.08" size="{PUSHER_RADIUS}" rgba="0.18 0.51 0.77 1"/>
    </body>
    {"".join(map(_cube_and_zone, COLOURS))}
  </worldbody>
  <actuator>{"".join(f'<position joint="{axis}" kp="2500" kv="75"/>' for axis in "xy")}</actuator>
</mujoco>""")


def _cube_and_zone(colour: str) -> str:
    rgba, inner = "{} {} {} 1".format(*COLOURS[colour]), HALF_ZONE - ZONE_EDGE
    return f"""
    <body name="{colour}"><freejoint name="{colour}"/>
      <geom type="box" size="{HALF_CUBE} {HALF_CUBE} {HALF_CUBE}" mass="0.01" rgba="{rgba}"/>
    </body>
    <body mocap="true">
      <geom class="drawn" type="box" size="{HALF_ZONE} {HALF_ZONE} 0.0005" rgba="{rgba}"/>
      <geom class="drawn" type="box" size="{inner} {inner} 0.001" rgba="0.2 0.2 0.2 1"/>
    </body>"""
