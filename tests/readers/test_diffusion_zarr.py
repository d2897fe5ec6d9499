import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from helpers import write_zarr
from painted import number_in, painted, read_source, write_mp4

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.sources.diffusion.files import Folder
from foresightil.sources.source import Source


def recorded(count=3, rows=10, picture=painted):
    """Every array carries its row's number in the store."""
    numbers = np.arange(count * rows).reshape(count, rows)
    return [
        {"state": np.c_[each, each] + 0.5, "action": np.c_[each, -each] + 0.5}
        | ({"img": np.stack([picture(number) for number in each])} if picture else {})
        for each in numbers
    ]


def real_robot(folder, frames, rows=20, fps=30):
    """`frames` has, for each episode, the length of each camera's video."""
    clock = {"timestamp": 1.7e9 + np.arange(rows) / 10, "stage": np.zeros(rows, int)}
    write_zarr(folder / "replay_buffer.zarr", [each | clock for each in recorded(len(frames), rows, None)])
    for episode, counts in enumerate(frames):
        for camera, count in enumerate(counts):
            pictures = [painted(100 * camera + number) for number in range(count)]
            write_mp4(folder / f"videos/{episode}/{camera}.mp4", pictures, fps)
    return folder


def declare(store, key, **changes):
    path = store / key / ".zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rewrite(store, key, **options):
    root = zarr.open_group(store)
    root.create_array(key, data=root[key][:], overwrite=True, config={"write_empty_chunks": True}, **options)


def shown(episode):
    return [[number_in(picture) for picture in pictures] for pictures in episode.pictures.values()]


def causes(store):
    return [episode.broken for episode in read_source(store, fps=10).episodes]


@pytest.fixture
def store(tmp_path):
    return write_zarr(tmp_path / "a.zarr", recorded(), chunk=10)


@pytest.mark.parametrize(
    ("version", "layout"),
    [
        (2, {"chunks": (7, 32, 48, 3), "compressors": {"id": "blosc"}}),
        (2, {"chunks": (7, 32, 48, 3), "compressors": {"id": "blosc"}, "order": "F"}),
        (2, {"chunks": (4, 20, 48, 2), "chunk_key_encoding": {"name": "v2", "separator": "/"}}),
        (3, {"chunks": (1, 32, 48, 3)}),
        (3, {"chunks": (3, 16, 48, 3), "shards": (12, 32, 48, 3)}),
    ],
)
def test_pictures_land_on_their_rows_in_any_layout(tmp_path, version, layout):
    store = write_zarr(tmp_path / "a.zarr", recorded(), version)
    rewrite(store, "data/img", **layout)
    for form in (store, shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a.zarr")):
        episode = read_source(form, fps=10).episodes[1]
        assert shown(episode) == [list(range(10, 20))] == [(episode.action[:, 0] - 0.5).tolist()]


def test_a_row_takes_the_first_frame_that_is_not_before_it(tmp_path):
    source = read_source(real_robot(tmp_path / "thirty", [(60, 57)]))
    assert (source.robot.fps, source.mapping.state) == (10, ["state"])
    assert source.mapping.cameras == ["camera_0", "camera_1"]
    assert shown(source.episodes[0]) == [list(range(0, 60, 3)), [*range(100, 157, 3), 156]]
    uneven = read_source(real_robot(tmp_path / "uneven", [(50,)], fps=25))
    assert shown(uneven.episodes[0])[0][:5] == [0, 3, 5, 8, 10]


def test_a_missing_or_short_video_costs_only_its_episode(tmp_path):
    whole, lacking, short, long = read_source(real_robot(tmp_path, [(60, 60), (60,), (30, 60), (130, 60)])).episodes
    assert (whole.broken, whole.findings) == (None, [])
    assert "1.mp4 is missing" in lacking.broken
    assert "0.mp4 is too short" in short.broken
    assert "camera_0 may be another episode's" in long.findings[0]


def test_a_filmed_recording_is_never_taken_for_one_without_cameras(tmp_path):
    folder = real_robot(tmp_path / "monday", [(60,)])
    with pytest.raises(SourceError, match="add the folder monday"):
        read_source(folder / "replay_buffer.zarr")
    with pytest.raises(SourceError, match="unpack it"):
        read_source(shutil.make_archive(tmp_path / "monday", "zip", tmp_path, "monday"))
    shutil.rmtree(folder / "videos")
    for path in (folder, folder / "replay_buffer.zarr"):
        with pytest.raises(SourceError, match="videos are missing"):
            read_source(path)
        assert read_source(path, cameras=[]).episodes[0].frames == 20


def test_a_timestamp_that_is_not_in_seconds_is_no_clock(tmp_path):
    store = write_zarr(tmp_path / "a.zarr", [each | {"timestamp": np.arange(10) * 100.0} for each in recorded()])
    with pytest.raises(SourceError, match="--fps"):
        read_source(store)


def test_appending_changes_only_the_episodes_that_share_a_chunk(tmp_path):
    store = write_zarr(tmp_path / "a.zarr", recorded(5), chunk=8)
    before = [found.stamp() for found in Source(store).episodes]
    root = zarr.open_group(store)
    for key, rows in recorded(6)[5].items():
        root[f"data/{key}"].append(rows)
    root["meta/episode_ends"].append(np.array([60]))
    declare(store, "data/state", dimension_separator=None)
    after = [found.stamp() for found in Source(store).episodes]
    assert [stamp in before for stamp in after] == [True] * 4 + [False] * 2
    declare(store, "data/action", dtype="<i8")
    assert not {found.stamp() for found in Source(store).episodes} & set(after)


def test_a_chunk_that_episodes_share_is_decoded_once(tmp_path, monkeypatch):
    store = write_zarr(tmp_path / "a.zarr", recorded(8))
    rewrite(store, "data/img", chunks=(25, 32, 48, 3), compressors={"id": "blosc"})
    cameras, keys, read = [found.read().cameras["img"] for found in Source(store).episodes], [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: keys.append(key) or read(self, key))
    with ThreadPoolExecutor(4) as pool:
        episodes = list(pool.map(lambda camera: list(camera.read()), cameras))
    assert [number_in(picture) for pictures in episodes for picture in pictures] == list(range(80))
    assert len(keys) == 4


@pytest.mark.parametrize(
    ("key", "changes", "cause"),
    [
        ("data/action", {"filters": [{"id": "pickle"}]}, "action uses the codec pickle"),
        ("meta/episode_ends", {"compressor": {"id": "pickle"}}, "uses the codec pickle"),
        ("data/img", {"compressor": {"id": "imagecodecs_jpeg2k"}}, "imagecodecs_jpeg2k, an image codec"),
        ("data/img", {"shape": [30, 10**6, 10**6, 3]}, "limit is 4096 pixels"),
        ("data/action", {"chunks": [10**12, 2]}, "past the limit"),
        ("data/action", {"shape": [-1, 2]}, "shape that data/action declares"),
        ("meta/episode_ends", {"shape": [10**12]}, "up to 1,000,000 numbers"),
    ],
)
def test_what_a_store_declares_is_judged_first(store, key, changes, cause):
    declare(store, key, **changes)
    with pytest.raises(SourceError, match=cause):
        causes(store)


def test_a_codec_inside_a_shard_is_judged_too(tmp_path):
    store = write_zarr(tmp_path / "a.zarr", recorded(), 3)
    rewrite(store, "data/action", chunks=(5, 2), shards=(10, 2))
    path = store / "data/action/zarr.json"
    path.write_text(path.read_text().replace('"zstd"', '"numcodecs.pickle"'))
    with pytest.raises(SourceError, match=r"numcodecs\.pickle"):
        causes(store)


@pytest.mark.parametrize("key", ["data/img/1.0.0.0", "data/img/.zarray", "data/img", "meta/episode_ends/0"])
def test_a_link_out_of_the_source_is_not_followed(store, tmp_path, key):
    (store / key).symlink_to((store / key).rename(tmp_path / "outside"))
    with pytest.raises(BrokenEpisodeError, match="leads out of the source"):
        for found in Source(store).episodes:
            list(found.read().cameras["img"].read())


def test_a_lost_chunk_is_never_read_as_zeros(tmp_path):
    store = write_zarr(tmp_path / "a.zarr", [each | {"state": np.ones(10)} for each in recorded()], chunk=10)
    rewrite(store, "data/img", chunks=(10, 32, 48, 3), compressors={"id": "blosc"})
    (store / "data/state/1").unlink()
    (cut := store / "data/img/2.0.0.0").write_bytes(cut.read_bytes()[:-9])
    whole, missing, damaged = causes(store)
    assert whole is None and "state is missing" in missing and "img is damaged" in damaged
    (store / "meta/episode_ends/0").unlink()
    with pytest.raises(SourceError, match="episode_ends is missing"):
        causes(store)


@pytest.mark.parametrize(("version", "name"), [(2, ".zarray"), (3, "zarr.json")])
def test_a_camera_that_lost_its_description_is_not_passed_over(tmp_path, version, name):
    store = write_zarr(tmp_path / "a.zarr", recorded(1), version)
    (store / "data/img" / name).unlink()
    with pytest.raises(SourceError, match="data/img has chunks"):
        causes(store)


def test_a_gap_in_a_shard_is_never_read_as_zeros(tmp_path):
    root = zarr.open_group(store := write_zarr(tmp_path / "a.zarr", recorded(), 3))
    state = root.create_array("data/state", shape=(30, 2), dtype="f4", chunks=(5, 2), shards=(30, 2), overwrite=True)
    state[:25] = 1
    *whole, last = causes(store)
    assert whole == [None, None] and "state is missing" in last


def test_a_recorder_killed_while_saving_costs_one_episode(store):
    zarr.open_array(store / "meta/episode_ends").resize(4)
    *whole, last = causes(store)
    assert whole == [None] * 3 and "cut off" in last


@pytest.mark.parametrize("fps", ["fast", 0, True, [10]])
def test_a_rate_that_is_no_positive_number_is_named(store, fps):
    zarr.open_group(store).attrs["fps"] = fps
    assert f"{fps!r} is not a positive number" in read_source(store, fps=10).episodes[0].findings[0]


def test_the_colour_axis_is_taken_only_where_the_shape_shows_it(tmp_path):
    first = write_zarr(tmp_path / "first.zarr", recorded(1, picture=lambda n: painted(n).transpose(2, 0, 1)))
    assert shown(read_source(first, fps=10).episodes[0]) == [list(range(10))]
    pair = write_zarr(tmp_path / "pair.zarr", recorded(1, picture=lambda n: np.stack([painted(n), painted(n + 50)])))
    assert shown(read_source(pair, fps=10).episodes[0]) == [list(range(10)), list(range(50, 60))]
    either = write_zarr(tmp_path / "either.zarr", recorded(1, picture=lambda n: painted(n, (3, 48))))
    with pytest.raises(SourceError, match="3 x 48 x 3"):
        causes(either)


@pytest.mark.parametrize("white", [1, 255])
def test_dark_frames_keep_the_scale_of_the_others(tmp_path, white):
    def picture(number):
        return np.full((8, 8, 3), (200 if 24 < number < 28 or number > 34 else 1) * white / 255, "f4")

    episodes = read_source(write_zarr(tmp_path / "a.zarr", recorded(4, picture=picture), chunk=2), fps=10).episodes
    levels = [frame.max() for each in episodes for pictures in each.pictures.values() for frame in pictures]
    assert levels == [1] * 25 + [200] * 3 + [1] * 7 + [200] * 5
