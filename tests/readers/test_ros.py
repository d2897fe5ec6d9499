import io
import shutil
import sqlite3
from contextlib import closing

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap_protobuf.writer import Writer as ProtobufWriter
from painted import number_in, painted, read_source, write_mp4
from PIL import Image
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from ruamel.yaml import YAML

from foresightil.errors import SourceError
from foresightil.files import signature
from foresightil.sources.ros.messages import FRAME_NOTE, known_types

START, STEP, ROWS = 1_770_000_000 * 10**9, 50_000_000, 12
NUMBERS = [*range(ROWS)]
NONE = np.zeros(0)


def make(kind, *values):
    return known_types().types[kind.replace("/", "/msg/") if kind.count("/") == 1 else kind](*values)


def header(time):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(time, 10**9)), "")


def joints(topic, offset=0.0, names=("b", "a"), skew=0, rate=2):
    """Joint "b" tells the row, and "a" is 100 more. The order changes with every message."""
    for tick in range(ROWS * rate):
        time, order = START + tick * STEP // rate, list(names[:: (-1) ** tick])
        values = np.array([tick / rate + offset + {"b": 0, "a": 100, "grip": 200}[name] for name in order])
        yield topic, time + 10**6, make("sensor_msgs/JointState", header(time + skew), order, values, values * 0, NONE)


def arms():
    return [*joints("/follower/joint_states"), *joints("/leader/joint_states", 0.25, ("a", "b"))]


def raw(encoding="rgb8", pack=lambda picture: picture, topic="/top/image_raw"):
    """Rows are padded, and each picture arrives two steps after it was taken."""
    for row in NUMBERS:
        data, time = np.pad(pack(painted(row)).reshape(32, -1), [(0, 0), (0, 8)]), START + row * STEP
        image = make("sensor_msgs/Image", header(time), 32, 48, encoding, 0, data.shape[1], data.ravel())
        yield topic, time + 2 * STEP, image


def jpeg(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def yuyv(picture):
    planes = av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(format="yuyv422")
    return planes.to_ndarray()


def write_bag(path, messages, storage="SQLITE3", compression="NONE"):
    writer, connections = Writer(path, version=9, storage_plugin=StoragePlugin[storage]), {}
    if compression != "NONE":
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, time, message in sorted(messages, key=lambda each: each[1]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=known_types())
            writer.write(connections[topic], time, known_types().serialize_cdr(message, message.__msgtype__))
        # Its definition would not even parse.
        custom = writer.add_connection("/mine", "my/msg/Own", msgdef="'''; raise SystemExit", rihs01="RIHS01_0")
        writer.write(custom, START, b"\0\1\0\0")
    return path


def seen(episode):
    return [[*map(number_in, pictures)] for pictures in episode.pictures.values()]


def column(source, kind, name):
    return getattr(source.episodes[0], kind)[:, getattr(source.robot, f"{kind}_names").index(name)].tolist()


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("SQLITE3", "NONE"), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "STORAGE"), ("MCAP", "FILE")],
)
def test_stamps_put_pictures_and_named_joints_on_the_same_rows(tmp_path, storage, compression):
    task = ("/task", START, make("std_msgs/String", "stack"))
    bag = write_bag(tmp_path / "bag", [*arms(), *raw(), task], storage, compression).rename(tmp_path / "why? #1")
    before = signature(bag)
    source = read_source(bag)
    (episode,) = source.episodes
    assert source.robot.fps == 20 and source.robot.state_names == source.robot.action_names == ("b", "a")
    assert seen(episode) == [NUMBERS] and episode.state.tolist() == [[row, row + 100] for row in NUMBERS]
    assert (episode.action - episode.state == 0.25).all()
    assert episode.task == "stack" and not episode.findings and signature(bag) == before


def test_every_kind_of_picture_comes_out_as_rgb_and_depth_is_no_camera(tmp_path):
    packs = {
        "bgr8": lambda picture: picture[..., ::-1],
        "rgba8": lambda picture: picture[..., [0, 1, 2, 0]],
        "bgra8": lambda picture: picture[..., [2, 1, 0, 0]],
        "yuv422_yuy2": yuyv,
        "yuv422": lambda picture: yuyv(picture)[..., ::-1],
        "bayer_rggb8": lambda picture: np.choose(np.tile([[0, 1], [1, 2]], (16, 24)), picture.transpose(2, 0, 1)),
        "16UC1": lambda picture: picture[..., :2],
    }
    messages = [each for name, pack in packs.items() for each in raw(name, pack, f"/{name}/image_raw")]
    formats = {
        "jpeg": 1,
        "rgb8; jpeg compressed bgr8": 1,
        "rgb8; jpeg compressed rgb8": -1,
        "32FC1; compressedDepth": 1,
    }
    for topic, (name, order) in zip(["/bgr8/image_raw/compressed", "/1", "/2", "/3"], formats.items(), strict=True):
        for row in NUMBERS:
            data, time = np.frombuffer(jpeg(painted(row)[..., ::order]), np.uint8), START + row * STEP
            messages.append((topic, time, make("sensor_msgs/CompressedImage", header(time), name, data)))
    (episode,) = read_source(write_bag(tmp_path / "bag", arms() + messages)).episodes
    assert seen(episode) == [NUMBERS] * 8


def test_two_publishers_share_a_topic_and_one_has_another_clock(tmp_path):
    gripper = joints("/joint_states", names=("grip",), skew=-START, rate=1)
    command = [
        ("/arm/commands", START + row * STEP, make("std_msgs/Float64MultiArray", layout, np.full(3, row + 0.5)))
        for layout in [make("std_msgs/MultiArrayLayout", [], 0)]
        for row in NUMBERS
    ]
    source = read_source(write_bag(tmp_path / "bag", [*joints("/joint_states"), *gripper, *command, *raw()]))
    (episode,) = source.episodes
    (rows,) = seen(episode)
    assert source.robot.state_names == ("b", "a", "grip") and len(rows) >= ROWS - 1
    assert column(source, "state", "b") == rows == (episode.action[:, 0] - 0.5).tolist()
    assert column(source, "state", "grip") == [199 + row for row in rows]  # the newest that had arrived
    assert episode.findings == ["timed by arrival, since their stamps are unset or from another clock: /joint_states"]


def test_a_publisher_that_falls_silent_on_a_shared_topic_is_a_finding(tmp_path):
    messages = [
        ("/joint_states", time, make("sensor_msgs/JointState", header(time), [name], np.array([row * 1.0]), NONE, NONE))
        for name, rows in (("arm", 60), ("grip", 5))
        for row, time in enumerate(range(START, START + rows * STEP, STEP))
    ]
    (episode,) = read_source(write_bag(tmp_path / "bag", messages, "MCAP"), action=["/joint_states"]).episodes
    assert episode.state[-1].tolist() == [59, 4] and "says nothing of grip" in episode.findings[0]


def test_names_that_do_not_say_which_topic_is_the_action_are_asked_about(tmp_path):
    wait, messages = make("builtin_interfaces/Duration", 0, 0), [*joints("/one"), *joints("/two")]
    for row in NUMBERS:
        time, value = START + row * STEP, float(row)
        point = make("trajectory_msgs/JointTrajectoryPoint", np.array([value]), NONE, NONE, NONE, wait)
        twist = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", value, 0.0, 0.0)] * 2)
        messages += [
            ("/path", time, make("trajectory_msgs/JointTrajectory", header(0), ["b"], [point])),
            ("/twist", time, make("geometry_msgs/TwistStamped", header(time), twist)),
            ("/grip", time, make("std_msgs/Float32", value)),
        ]
    bag = write_bag(tmp_path / "bag", [*messages, *raw()])
    with pytest.raises(SourceError, match=r"Cannot tell .* /one \(2 values\), /one.velocity"):
        read_source(bag)
    (episode,) = read_source(bag, state=["/one"], action=["/path", "/twist[0:1]", "/grip"]).episodes
    assert episode.action.tolist() == [[row] * 3 for row in NUMBERS] and not episode.findings


def test_split_files_are_one_episode_and_damaged_bags_are_set_aside(tmp_path):
    messages, source = sorted([*arms(), *raw()], key=lambda each: each[1]), tmp_path / "source"
    split = write_bag(source / "a", messages[:30], "MCAP")
    shutil.copy(write_bag(tmp_path / "rest", messages[30:], "MCAP") / "rest.mcap", split)
    metadata = YAML().load(split / "metadata.yaml")
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = ["a/a.mcap", "../../rest/rest.mcap"]
    YAML().dump(metadata, split / "metadata.yaml")
    (shutil.copytree(split, source / "b") / "rest.mcap").unlink()
    (shutil.copytree(source / "b", source / "c") / "rest.mcap").symlink_to(tmp_path / "rest/rest.mcap")
    (source / "d.mcap").write_bytes((split / "a.mcap").read_bytes()[:9000])
    (source / "e.db3").write_bytes((write_bag(tmp_path / "e", messages) / "e.db3").read_bytes()[:40960])
    (source / "f").mkdir()
    shutil.copy(split / "a.mcap", source / "f/f_0.mcap")  # what a killed recorder leaves
    whole, *broken = read_source(source).episodes
    assert seen(whole) == [NUMBERS]
    causes = ["rest.mcap is missing", "leads out of the source", "d.mcap is cut off", "e.db3 is cut off"]
    causes.append("it has no metadata.yaml")
    for episode, cause in zip(broken, causes, strict=True):
        assert cause in episode.broken


def test_messages_still_in_the_journal_are_read_without_touching_it(tmp_path):
    bag = write_bag(tmp_path / "bag", [*arms(), *raw()])
    with closing(sqlite3.connect(bag / "bag.db3", isolation_level=None)) as database:
        database.executescript(
            "CREATE TABLE kept AS SELECT * FROM messages; DELETE FROM messages; DROP TABLE message_definitions;"
            "PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM kept"
        )
        copy = shutil.copytree(bag, tmp_path / "copy")
    before = signature(copy)
    assert seen(read_source(copy).episodes[0]) == [NUMBERS] and signature(copy) == before


def test_a_video_beside_the_bag_counts_only_with_a_time_for_each_frame(tmp_path):
    times = START + STEP * np.arange(ROWS)
    notes = [
        ("/noted/metadata", time, make(FRAME_NOTE, header(time), row, 48, 32, "", "videos/noted.mp4", "/noted"))
        for row, time in enumerate(times.tolist())
    ]
    bag = write_bag(tmp_path / "bag", arms() + notes, "MCAP")
    for name in ("noted", "tabled", "untimed"):
        write_mp4(bag / f"videos/{name}.mp4", [*map(painted, NUMBERS)])
    table = pa.table({"frame_index": NUMBERS, "header_stamp_ns": times, "recv_ns": times + 2 * STEP})
    pq.write_table(table, bag / "videos/tabled_timestamps.parquet")
    (episode,) = read_source(bag).episodes
    assert seen(episode) == [NUMBERS] * 2 and episode.state[:, 0].tolist() == NUMBERS
    assert "nothing says when each frame of untimed.mp4 was taken" in episode.findings[0]


def protobuf_type(name, **fields):
    """With a timestamp, as all of the YAM vendor's have. Doubles come in lists."""
    pool, (package, _, short) = descriptor_pool.DescriptorPool(), name.rpartition(".")
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file = descriptor_pb2.FileDescriptorProto(name="own.proto", package=package, syntax="proto3")
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    message = file.message_type.add(name=short)
    message.field.add(name="timestamp", number=1, type="TYPE_MESSAGE", type_name=".google.protobuf.Timestamp")
    for number, (field, kind) in enumerate(fields.items(), 2):
        label = "LABEL_REPEATED" if kind == "DOUBLE" else "LABEL_OPTIONAL"
        message.field.add(name=field, number=number, type=f"TYPE_{kind}", label=label)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def write_protobuf(path, messages):
    with path.open("wb") as file, ProtobufWriter(file) as writer:
        for topic, time, message in messages:
            message.timestamp.FromNanoseconds(time)
            writer.write_message(topic, message, log_time=time, publish_time=time)


def protobuf_arm(topics, start):
    state = protobuf_type("RobotState", position="DOUBLE", velocity="DOUBLE")
    for topic, values in zip(topics, ([0] * 6, [0], [0.5] * 6, [0.5]), strict=True):
        yield from ((topic, start + row * STEP, state(position=np.add(values, row))) for row in NUMBERS)


@pytest.mark.parametrize(("lost", "first"), [(0, 0), (2, 4)])
def test_the_yam_export_is_read_from_its_first_key_frame(tmp_path, lost, first):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 48, 32, "yuv420p", 20
    encoder.options = {"bf": "0", "g": "4", "sc_threshold": "0", "threads": "1"}
    frames = [av.VideoFrame.from_ndarray(painted(row), format="rgb24") for row in NUMBERS]
    packets = [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]
    video = protobuf_type("foxglove.CompressedVideo", data="BYTES", format="STRING")
    messages = [("/instruction", 0, protobuf_type("Instructions", data="STRING")(data="fold"))]
    for arm in ("right", "left"):
        messages += protobuf_arm([f"/{arm}-{part}-{kind}" for kind in ("state", "action") for part in ("arm", "ee")], 0)
    messages += [("/top-camera", row * STEP, video(data=packets[row], format="h264")) for row in NUMBERS[lost:]]
    write_protobuf(tmp_path / "episode_000000.mcap", messages)
    source = read_source(tmp_path / "episode_000000.mcap")
    (episode,) = source.episodes
    assert source.robot.state_names[5:8] == ("left_joint_5", "left_gripper", "right_joint_0")
    assert seen(episode) == [NUMBERS[first:]] == [episode.state[:, 13].tolist()]
    assert (episode.action - episode.state == 0.5).all() and episode.task == "fold" and not episode.findings


def test_foxglove_stills_and_single_numbers_are_read(tmp_path):
    still = protobuf_type("foxglove.CompressedImage", data="BYTES", format="STRING")
    sizes = dict.fromkeys(("width", "height", "step"), "FIXED32")
    plain = protobuf_type("foxglove.RawImage", **sizes, encoding="STRING", data="BYTES")
    point, messages = protobuf_type("Point", x="FLOAT", y="FLOAT"), []
    for row in NUMBERS:
        messages += [
            ("/still", row * STEP, still(data=jpeg(painted(row)), format="jpeg")),
            ("/plain", row * STEP, plain(width=48, height=32, step=144, encoding="rgb8", data=painted(row).tobytes())),
            ("/state", row * STEP, point(x=row)),
            ("/action", row * STEP, point(y=row)),
        ]
    write_protobuf(tmp_path / "own.mcap", messages)
    (episode,) = read_source(tmp_path / "own.mcap").episodes
    assert seen(episode) == [NUMBERS] * 2 and episode.action.tolist() == [[0, row] for row in NUMBERS]


def test_a_yam_station_with_a_file_for_each_arm_is_one_episode(tmp_path):
    for arm in ("left", "right"):
        topics = [f"/{arm}-{part}-state" for part in ("robot", "gripper", "command", "command-gripper")]
        write_protobuf(tmp_path / f"{arm}.mcap", protobuf_arm(topics, START))
    write_mp4(tmp_path / "camera_top-images-rgb.mp4", [*map(painted, NUMBERS[3:])])
    np.save(tmp_path / "camera_top-timestamp.npy", (START + STEP * np.arange(3, ROWS)) / 1e9)
    (tmp_path / "write_complete.flag").touch()
    (episode,) = read_source(tmp_path).episodes
    assert seen(episode) == [NUMBERS[3:]] == [episode.state[:, 13].tolist()]
