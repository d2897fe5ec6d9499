"""LIBERO's pictures, pixel for pixel, without drawing the triangles that cannot be in them.

In software a frame costs its triangles. The scene has 240,000, most of them far smaller than a pixel, and MuJoCo draws
them all twice: once for their reflection in the stove's top.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL
from robosuite.utils.binding_utils import MjRenderContextOffscreen

from foresightil.sim.libero.triangles import NEAR, mark_visible
from foresightil.sim.opengl import no_opengl

MIRROR = "flat_stove_1_base_vis"
COLLISION_GROUP, VISUAL_GROUP = 0, 1
BOX_TOP = np.array([(x, y, 1) for x, y in product((-1, 1), repeat=2)])


class Mesh:
    """One that a single geom shows, and nothing collides with."""

    def __init__(self, model: mujoco.MjModel, geom: int) -> None:
        self.geom, self.id = geom, model.geom_dataid[geom]
        first, count = model.mesh_faceadr[self.id], model.mesh_facenum[self.id]
        tables = model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord
        self.tables = [(table[first : first + count], table[first : first + count].copy()) for table in tables]
        vertices = model.mesh_vert[model.mesh_vertadr[self.id] :][: model.mesh_vertnum[self.id]]
        self.vertices, merged = np.unique(vertices, axis=0, return_inverse=True)
        self.faces = merged[self.tables[0][1]]

    def upload(self, model: mujoco.MjModel, context: mujoco.MjrContext, marks: np.ndarray) -> None:
        kept = np.flatnonzero(marks)
        for table, whole in self.tables:
            table[: len(kept)] = whole[kept]
        model.mesh_facenum[self.id] = len(kept)
        mujoco.mjr_uploadMesh(model, context, self.id)


class Cameras:
    def __init__(self, sim: Any) -> None:
        model = sim.model._model
        self.sim, self.model, self.data = sim, model, sim.data._data
        try:
            self.context = MjRenderContextOffscreen(sim, device_id=-1)
        except Exception as error:  # robosuite's, PyOpenGL's or MuJoCo's
            raise no_opengl(error) from None
        self.context.vopt.geomgroup[COLLISION_GROUP] = False
        geoms = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)
        uses = np.bincount(model.geom_dataid[geoms])[model.geom_dataid[geoms]]
        collides = (model.geom_contype[geoms] | model.geom_conaffinity[geoms]) > 0
        geoms = geoms[(uses == 1) & ~collides & (model.geom_group[geoms] == VISUAL_GROUP)]
        # A GPU draws them all in less time than it takes to choose, and may sample elsewhere in a pixel.
        in_software = GL.glGetString(GL.GL_RENDERER).startswith(b"llvmpipe")
        self.meshes = [Mesh(model, geom) for geom in geoms] if in_software else []

    def render(self, camera: str, size: int) -> np.ndarray:
        """As OpenGL gives it: the bottom row first."""
        self.context.gl_ctx.make_current()
        views = list(self._views(camera, size))
        for mesh in self.meshes:
            marks = np.zeros(len(mesh.faces), bool)
            pose = _pose(self.data.geom_xmat[mesh.geom], self.data.geom_xpos[mesh.geom])
            for projection, window, front in views:
                mark_visible(mesh.vertices, mesh.faces, projection @ pose, window, front, marks)
            mesh.upload(self.model, self.context.con, marks)
        self.context.scn.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = len(views) > 1
        return self.sim.render(size, size, camera_name=camera)

    def _views(self, camera: str, size: int) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """The direct one and, if the mirror may be in the picture, the one through it."""
        eye, focal = self.data.camera(camera), 1 / np.tan(np.radians(self.model.camera(camera).fovy[0]) / 2)
        lens = np.array([[focal, 0, -1, 0], [0, focal, -1, 0], [0, 0, -2 / size, 0]]) * size / 2
        projection, window = lens @ np.linalg.inv(_pose(eye.xmat, eye.xpos)), np.array([0.0, 0.0, size, size])
        yield projection, window, 1.0

        mirror, half_size = self.data.geom(MIRROR), self.model.geom(MIRROR).size
        pose = _pose(mirror.xmat, mirror.xpos)
        corners = np.c_[BOX_TOP * half_size, np.ones(4)] @ (projection @ pose).T
        if corners[:, 2].min() > NEAR:
            pixels = corners[:, :2] / corners[:, 2:]
            window = np.r_[pixels.min(0) - 1, pixels.max(0) + 1].clip(0, size)
        if (window[:2] < window[2:]).all():
            flip = _pose(np.diag([1, 1, -1]), np.array([0, 0, 2 * half_size[2]]))
            yield projection @ pose @ flip @ np.linalg.inv(pose), window, -1.0


def _pose(turn: np.ndarray, place: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn.reshape(3, 3), place
    return pose
