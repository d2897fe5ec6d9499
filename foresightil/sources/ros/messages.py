"""What a message says: when it was taken, and its numbers.

rosbags turns a message definition into Python and runs it, so a bag's own definitions are never loaded, and only the
types named here are read. A protobuf schema is data, and any is read.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.ros.storage import Channel

TRAJECTORY, FRAME_NOTE = "trajectory_msgs/msg/JointTrajectory", "rosbag_recorder/msg/ImageMetadata"
RAW = ("sensor_msgs/msg/Image", "foxglove.RawImage")
COMPRESSED = (
    "sensor_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/CompressedVideo",
    "foxglove.CompressedImage",
    "foxglove.CompressedVideo",
)
DEFINITIONS = {
    "control_msgs/msg/GripperCommand": "float64 position\nfloat64 max_effort",
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    FRAME_NOTE: (
        "std_msgs/Header header\nuint32 frame_index\nuint32 width\nuint32 height\nstring encoding\n"
        "string video_file_path\nstring source_topic"
    ),
}
_NUMERIC = re.compile(
    r"sensor_msgs/msg/JointState|std_msgs/msg/Float(32|64)(MultiArray)?|geometry_msgs/msg/(Pose|Twist)(Stamped)?"
)
_OTHERS = (*RAW, *COMPRESSED, *DEFINITIONS, TRAJECTORY, "std_msgs/msg/String")
_ABOUT_THE_SCENE = re.compile(r"Calibration|Info|Transform|Annotation|PointCloud|Scene")
_REAL = (FieldDescriptor.CPPTYPE_DOUBLE, FieldDescriptor.CPPTYPE_FLOAT)
_AXES = {"position": "xyz", "orientation": "xyzw", "linear": "xyz", "angular": "xyz"}


class Numbers(NamedTuple):
    suffix: str
    """What follows the topic in the vector's key: "" for a message's main values, or ".velocity"."""
    values: Sequence[float]
    names: tuple[str, ...] = ()


@cache
def known_types() -> Typestore:
    store = get_typestore(Stores.LATEST)
    for name, definition in DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


def decoder(channel: Channel) -> Callable[[bytes], Any] | None:
    """None for a type that is not read."""
    if channel.encoding == "protobuf" and channel.schema and not _ABOUT_THE_SCENE.search(channel.type):
        schema = Schema(id=1, name=channel.type, encoding="protobuf", data=channel.schema)
        return DecoderFactory().decoder_for("protobuf", schema)
    if channel.encoding == "cdr" and (channel.type in _OTHERS or _NUMERIC.fullmatch(channel.type)):
        return partial(known_types().deserialize_cdr, typename=channel.type)
    return None


def stamp(channel: Channel, message: Any) -> int | None:
    """Nanoseconds by the publisher's clock, if the type has them. A trajectory's stamp is when to start, instead."""
    time = getattr(getattr(message, "header", None), "stamp", None) or getattr(message, "timestamp", None)
    if hasattr(time, "nanosec") and channel.type != TRAJECTORY:
        return time.sec * 10**9 + time.nanosec  # type: ignore[union-attr]
    return time.seconds * 10**9 + time.nanos if hasattr(time, "nanos") else None  # type: ignore[union-attr]


def numbers(channel: Channel, message: Any) -> list[Numbers]:
    if channel.encoding == "protobuf":
        found = _protobuf_numbers(message)
    elif channel.type == TRAJECTORY:
        if len(message.points) > 1:
            raise BrokenEpisodeError(f"{channel.topic} holds whole plans, not one target for each moment")
        names = tuple(message.joint_names)
        found = [Numbers("", point.positions, names) for point in message.points]
        found += [Numbers(".velocity", point.velocities, names) for point in message.points]
    elif channel.type.startswith("geometry_msgs"):
        inner = getattr(message, "pose", None) or getattr(message, "twist", message)
        axes = [(part, axis) for part in _AXES if hasattr(inner, part) for axis in _AXES[part]]
        found = [Numbers("", [getattr(getattr(inner, p), a) for p, a in axes], tuple(map(".".join, axes)))]
    elif channel.type.endswith("JointState"):
        fields = {"": message.position, ".velocity": message.velocity, ".effort": message.effort}
        found = [Numbers(suffix, values, tuple(message.name)) for suffix, values in fields.items()]
    elif channel.type.endswith("MultiArray"):
        found = [Numbers("", message.data[message.layout.data_offset :])]
    else:
        found = [Numbers("", [message.position if hasattr(message, "position") else message.data])]
    return [each for each in found if len(each.values)]


def _protobuf_numbers(message: Any) -> list[Numbers]:
    fields = {field.name: field for field in message.DESCRIPTOR.fields}
    lists = [name for name, field in fields.items() if field.is_repeated and field.cpp_type in _REAL]
    if not lists:
        leaves = dict(_leaves(message))
        return [Numbers("", list(leaves.values()), tuple(leaves))]
    main = next((name for name in lists if name in ("position", "positions") or len(lists) == 1), None)
    labels = [name for name in ("name", "names", "joint_names") if name in fields and fields[name].is_repeated]
    names = tuple(map(str, getattr(message, labels[0]))) if labels else ()
    return [Numbers("" if name == main else f".{name}", getattr(message, name), names) for name in lists]


def _leaves(message: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Protobuf leaves zeros out of a message, so the schema says which values there are."""
    for field in message.DESCRIPTOR.fields:
        if field.is_repeated or "time" in field.name:
            continue
        if field.cpp_type in _REAL:
            yield prefix + field.name, getattr(message, field.name)
        elif field.message_type and prefix.count(".") < 2:  # a type may contain itself
            yield from _leaves(getattr(message, field.name), f"{prefix}{field.name}.")
