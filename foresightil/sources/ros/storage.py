"""The messages of a bag's SQLite and MCAP files, one at a time and in the order in which they were written."""

import shutil
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

import zstandard
from mcap import records
from mcap.exceptions import EndOfFile, McapError
from mcap.stream_reader import CRCValidationError, StreamReader

from foresightil.errors import BrokenEpisodeError

ZSTD_MAGIC, MCAP_MAGIC, SQLITE_MAGIC = b"\x28\xb5\x2f\xfd", b"\x89MCAP0\r\n", b"SQLite format 3\0"
MAX_RECORD_BYTES = 1 << 30


class Channel(NamedTuple):
    topic: str
    type: str
    encoding: str
    schema: bytes = b""


class Message(NamedTuple):
    channel: Channel
    logged: int
    """Nanoseconds, by the recorder's clock."""
    data: bytes

    @property
    def payload(self) -> bytes:
        """A bag may compress each message. Plain CDR starts with a zero, so the bytes tell."""
        if self.channel.encoding != "cdr" or not self.data.startswith(ZSTD_MAGIC):
            return self.data
        if zstandard.frame_content_size(self.data) > MAX_RECORD_BYTES:
            raise BrokenEpisodeError(f"a message of {self.channel.topic} is too large")
        return zstandard.decompress(self.data, MAX_RECORD_BYTES)


def journal(path: Path) -> Path:
    """Where SQLite keeps the messages that it has not yet moved into the bag."""
    return path.with_name(f"{path.name}-wal")


def messages(paths: Sequence[Path], topic: str | None = None) -> Iterator[Message]:
    for path in paths:
        if not path.is_file():
            raise BrokenEpisodeError(f"{path.name} is missing")
        try:
            with _unpacked(path) as file:
                start = file.read(len(SQLITE_MAGIC))
            if not (start == SQLITE_MAGIC or start.startswith(MCAP_MAGIC)):
                raise BrokenEpisodeError(f"{path.name} is {'neither MCAP nor SQLite' if start else 'empty'}")
            yield from (_from_sqlite if start == SQLITE_MAGIC else _from_mcap)(path, topic)
        except EndOfFile, struct.error:
            raise BrokenEpisodeError(f"{path.name} is cut off: it ends before its footer") from None
        except CRCValidationError:
            raise BrokenEpisodeError(f"{path.name} is damaged: a checksum does not match") from None
        except (McapError, sqlite3.Error, zstandard.ZstdError) as error:
            raise BrokenEpisodeError(f"{path.name} is cut off or damaged ({error})") from None
        except MemoryError, OverflowError:
            raise BrokenEpisodeError(f"{path.name} is damaged: it declares a record too large to hold") from None


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC


def _unpacked(path: Path) -> IO[bytes]:
    return zstandard.open(path, "rb") if _is_packed(path) else path.open("rb")


def _from_mcap(path: Path, topic: str | None) -> Iterator[Message]:
    # The indexed reader would hold a whole file in memory to sort it, when that has no index.
    schemas = {0: ("", b"")}
    channels: dict[int, Channel] = {}
    with _unpacked(path) as file:
        for record in StreamReader(file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records:
            if isinstance(record, records.Message):
                if topic in (None, (channel := channels[record.channel_id]).topic):
                    yield Message(channel, record.log_time, record.data)
            elif isinstance(record, records.Schema):
                schemas[record.id] = record.name, record.data
            elif isinstance(record, records.Channel):
                name, schema = schemas.get(record.schema_id, schemas[0])
                channels[record.id] = Channel(record.topic, name, record.message_encoding, schema)


def _from_sqlite(path: Path, topic: str | None) -> Iterator[Message]:
    with ExitStack() as stack:
        address = f"{path.absolute().as_uri()}?immutable=1"  # merely read-only, SQLite writes files beside it
        if _is_packed(path) or (journal(path).is_file() and journal(path).stat().st_size):
            address = _working_copy(path, Path(stack.enter_context(TemporaryDirectory()))).as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True, check_same_thread=False)))
        database.execute("PRAGMA trusted_schema = OFF")
        # A view of the same name would be the file's own query.
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not {"topics", "messages"} <= tables:
            raise BrokenEpisodeError(f"{path.name} is a database, but not a bag")
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {number: Channel(*rest) for number, *rest in topics if topic in (None, rest[0])}
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(channels))})"
        for number, logged, data in database.execute(f"{query} ORDER BY id", list(channels)):
            yield Message(channels[number], logged, data)


def _working_copy(path: Path, folder: Path) -> Path:
    copy, room = folder / "bag.db3", shutil.disk_usage(folder).free // 2
    with _unpacked(path) as source, copy.open("wb") as target:
        while block := source.read(1 << 20):
            if (room := room - target.write(block)) < 0:
                raise BrokenEpisodeError(f"the temporary folder has no room to unpack {path.name}")
    if journal(path).is_file():
        shutil.copyfile(journal(path), journal(copy))
    return copy
