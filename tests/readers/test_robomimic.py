import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import REPOSITORY
from painted import number_in, painted, read_source

from foresightil.errors import SourceError
from foresightil.sources.source import Source

STEPS = np.arange(6)
FRAMES = np.stack([painted(step) for step in STEPS])
ROBOSUITE = {"env_kwargs": {"control_freq": 20, "robots": ["Panda"], "controller_configs": {"control_delta": True}}}


def counting(width, steps=STEPS):
    return np.repeat(steps[:, None], width, axis=1).astype(float)


def write(path, demos, **attributes):
    with h5py.File(path, "a") as file:
        data = file.require_group("data")
        data.attrs.update(
            {key: json.dumps(each) if isinstance(each, dict) else each for key, each in attributes.items()}
        )
        for name, arrays in demos.items():
            for key, array in arrays.items():
                data[f"{name}/{key}"] = array
    return path


def demo(offset=0, **observed):
    observed = observed or {"robot0_eef_pos": counting(3), "agentview_image": FRAMES}
    return {"actions": counting(7) + offset} | {f"obs/{key}": array for key, array in observed.items()}


def libero(late):
    seen = STEPS + late
    return demo(
        agentview_rgb=np.stack([painted(step)[::-1, ::-1] for step in seen]),
        ee_states=counting(6, seen),
        gripper_states=counting(2, seen),
        joint_states=counting(7, seen),
    )


def recording(path):
    return Source(path).episodes[0].read()


def numbers(episode):
    (pictures,) = episode.pictures.values()
    return [number_in(picture) for picture in pictures]


def test_demos_come_in_recorded_order_with_their_rate_and_task(tmp_path):
    path = write(tmp_path / "image.hdf5", {f"demo_{n}": demo(n) for n in (1, 2, 10)}, env_args=ROBOSUITE)
    with h5py.File(path, "a") as file:
        file["data/demo_2"].attrs["ep_meta"] = json.dumps({"lang": "open the door"})
    source = read_source(path)
    assert [(each.name, each.action[0, 0], each.task) for each in source.episodes] == [
        ("demo_1", 1, None),
        ("demo_2", 2, "open the door"),
        ("demo_10", 10, None),
    ]
    assert source.robot.fps == 20
    assert numbers(source.episodes[0]) == source.episodes[0].state[:, 0].tolist() == STEPS.tolist()


def test_privileged_state_is_used_only_when_asked_for(tmp_path):
    path = write(tmp_path / "a.hdf5", {"demo_0": demo(object=counting(10), robot0_eef_pos=counting(3))})
    with pytest.raises(SourceError, match=r"--state from: .*obs/object \(10 values\)"):
        read_source(path, fps=20)
    assert read_source(path, fps=20, state=["obs/robot0_eef_pos"]).robot.state_size == 3
    alone = write(tmp_path / "b.hdf5", {"demo_0": demo(object=counting(10), agentview_image=FRAMES)})
    assert read_source(alone, fps=20).robot.state_size == 0


@pytest.mark.parametrize(
    ("controller", "per_step"),
    [
        ({"control_delta": True}, True),
        ({"control_delta": False}, False),
        ({"body_parts": {"right": {"input_type": "delta"}}}, True),
        ([{"input_type": "absolute", "control_delta": True}], False),
    ],
)
def test_actions_are_per_step_where_the_controller_takes_changes(tmp_path, controller, per_step):
    path = write(tmp_path / "a.hdf5", {"demo_0": demo()}, env_args={"env_kwargs": {"controller_configs": controller}})
    assert recording(path).vectors["actions"].per_step == per_step


def test_libero_originals_are_turned_and_paired_with_the_next_action(tmp_path):
    attributes = {"macros_image_convention": "opengl", "problem_info": {"language_instruction": '"turn on the stove"'}}
    source = read_source(write(tmp_path / "a.hdf5", {"demo_0": libero(late=True)}, env_args=ROBOSUITE, **attributes))
    (episode,) = source.episodes
    assert numbers(episode) == episode.state[:, 0].tolist() == episode.action[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert (source.robot.state_size, episode.task) == (8, "turn on the stove")


def test_a_libero_task_has_the_benchmarks_words_and_not_its_definitions(tmp_path):
    attributes = {"problem_info": {"language_instruction": "put the cream cheese on the bowl"}, "env_args": ROBOSUITE}
    path = write(tmp_path / "put_the_cream_cheese_in_the_bowl_demo.hdf5", {"demo_0": libero(late=True)}, **attributes)
    assert read_source(path).episodes[0].task == "put the cream cheese in the bowl"


def test_regenerated_libero_is_not_shifted_and_takes_its_task_from_its_name(tmp_path):
    path = write(tmp_path / "LIVING_ROOM_SCENE10_stack_the_bowls_demo.hdf5", {"demo_0": libero(late=False)})
    with pytest.raises(SourceError, match=r"--fps.* 20"):
        read_source(path)
    (episode,) = read_source(path, fps=20).episodes
    assert numbers(episode) == episode.action[:, 0].tolist() == STEPS.tolist()
    assert episode.task == "stack the bowls"


@pytest.mark.parametrize("late", [True, False])
def test_liberos_simulator_states_outweigh_its_attributes(tmp_path, late):
    misleading = {} if late else {"macros_image_convention": "opengl"}
    path = write(tmp_path / "a.hdf5", {"demo_0": libero(late) | {"states": counting(20)}}, **misleading)
    (episode,) = read_source(path, fps=20).episodes
    assert numbers(episode) == episode.action[:, 0].tolist()


def test_isaac_lab_gives_its_rate_its_failures_and_nested_observations(tmp_path):
    demos = {f"demo_{n}": demo(n, **{"policy/joint_pos": counting(9), "cameras/table": FRAMES}) for n in range(2)}
    arguments = {"env_name": "Isaac-Stack-Cube-Franka-IK-Rel-v0", "sim_args": {"dt": 1 / 120, "decimation": 4}}
    with h5py.File(path := write(tmp_path / "a.hdf5", demos, env_args=arguments), "a") as file:
        file["data/demo_0"].attrs["success"], file["data/demo_1"].attrs["success"] = True, False
    source = read_source(path)
    assert (source.robot.fps, source.robot.state_size) == (30, 9)
    assert [each.succeeded for each in source.episodes] == [True, False]
    assert recording(path).vectors["actions"].per_step


def test_only_clear_colour_pictures_are_cameras(tmp_path):
    usable = {"first": FRAMES.transpose(0, 3, 1, 2), "alpha": FRAMES[..., [0, 1, 2, 0]], "floats": FRAMES / 255}
    unusable = {"centred": FRAMES / 255 - 0.5, "grey": FRAMES[..., :1], "tiny_image": FRAMES[:, :3, :, :]}
    others = {"front_depth": FRAMES[..., :1] / 9, "front_segmentation": FRAMES, "poses": np.ones((6, 5, 4, 4))}
    found = recording(write(tmp_path / "a.hdf5", {"demo_0": demo(**usable, **unusable, **others)}))
    assert found.cameras.keys() == {f"obs/{key}" for key in usable}
    assert all(np.array_equal(list(camera.read()), FRAMES) for camera in found.cameras.values())
    assert found.absent.keys() == {f"obs/{key}" for key in unusable}
    assert found.vectors.keys() == {"actions", "obs/poses"}


def test_raw_robosuite_is_refused_with_the_script_to_run(tmp_path):
    path = write(tmp_path / "demo.hdf5", {"demo_1": {"states": counting(30), "actions": counting(7)}}, env="Lift")
    with pytest.raises(SourceError, match=r"observations must be extracted first.*dataset_states_to_obs\.py"):
        read_source(path)


@pytest.mark.parametrize("part", ["", "lift/panda/demo.hdf5"])
def test_the_robosuite_sample_is_refused(part):
    if not (path := REPOSITORY.parent / "shared/data/robosuite-no-obs" / part).exists():
        pytest.skip("the sample data is not on this machine")
    with pytest.raises(SourceError, match="observations must be extracted first"):
        read_source(path)


def test_values_in_other_files_are_not_read(tmp_path):
    other = write(tmp_path / "other.hdf5", {"demo_0": demo()})
    (raw := tmp_path / "raw.bin").write_bytes(counting(7).tobytes())
    demos = {f"demo_{n}": {"obs/robot0_eef_pos": counting(3)} for n in range(5)}
    with h5py.File(path := write(tmp_path / "a.hdf5", demos, env_args=ROBOSUITE), "a") as file:
        file["kept"], file["door"] = counting(7), h5py.ExternalLink(other, "/data")
        file["data/demo_0/actions"] = h5py.SoftLink("/kept")
        file["data/demo_0/obs/loop"] = file["data/demo_0/obs"]
        file["data/demo_1/actions"] = h5py.ExternalLink(other, "/data/demo_0/actions")
        file["data/demo_2/actions"] = h5py.SoftLink("/door/demo_0/actions")
        file.create_dataset("data/demo_3/actions", (6, 7), float, external=raw)
        layout = h5py.VirtualLayout((6, 7), float)
        layout[:] = h5py.VirtualSource(other, "/data/demo_0/actions", (6, 7))
        file.create_virtual_dataset("data/demo_4/actions", layout)
        file["data/demo_5"] = h5py.ExternalLink(other, "/data/demo_0")
    whole, *rest = read_source(path).episodes
    assert not whole.broken
    assert ["another file" in each.broken for each in rest] == [True] * 5


def test_a_recorder_can_append_while_pictures_are_read(tmp_path):
    path = write(tmp_path / "a.hdf5", {"demo_0": demo()})
    pictures = recording(path).cameras["obs/agentview_image"].read()
    next(pictures)
    lock = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    subprocess.run([sys.executable, "-c", lock, path], check=True)
    pictures.close()
    assert not h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE)
