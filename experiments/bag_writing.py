"""Writes ROS bags, for the experiment on them and for the tests."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

KINDS = ("ros1", "sqlite", "mcap")

_typestore = functools.cache(get_typestore)


class Recorder:
    """Each method writes one message, stamped at `seconds` and by default recorded then too."""

    def __init__(self, writer: Any, is_ros1: bool) -> None:
        self._writer, self._is_ros1 = writer, is_ros1
        self._connections: dict[str, Any] = {}
        self._store: Any = _typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)

    def image(
        self,
        seconds: float,
        pixels: np.ndarray,
        encoding: str = "rgb8",
        *,
        topic: str = "/camera",
        logged: float | None = None,
        **changed: int,
    ) -> None:
        height, width = pixels.shape[:2]
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        fields: dict[str, Any] = {
            "height": height,
            "width": width,
            "step": len(data) // height,
            "is_bigendian": 0,
        }
        fields |= {"encoding": encoding, "data": data, **changed}
        self._write(topic, "sensor_msgs/Image", seconds, logged, **fields)

    def compressed(
        self,
        seconds: float,
        content: bytes,
        file_format: str = "jpeg",
        *,
        topic: str = "/camera",
        logged: float | None = None,
    ) -> None:
        fields: dict[str, Any] = {"format": file_format, "data": np.frombuffer(content, np.uint8)}
        self._write(topic, "sensor_msgs/CompressedImage", seconds, logged, **fields)

    def fix(
        self,
        seconds: float,
        latitude: float,
        longitude: float = 11.0,
        *,
        status: int = 0,
        topic: str = "/fix",
        logged: float | None = None,
    ) -> None:
        self._write(
            topic,
            "sensor_msgs/NavSatFix",
            seconds,
            logged,
            status=self._new("sensor_msgs/NavSatStatus", status, 1),
            latitude=latitude,
            longitude=longitude,
            altitude=0.0,
            position_covariance=np.zeros(9),
            position_covariance_type=0,
        )

    def pose(
        self,
        seconds: float,
        x: float,
        xyzw: Sequence[float] = (0, 0, 0, 1),
        *,
        kind: str = "Odometry",
        topic: str = "/odom",
        child: str = "base",
    ) -> None:
        point, vector = (
            self._new(f"geometry_msgs/{name}", x, 2, 3) for name in ("Point", "Vector3")
        )
        rotation = self._new("geometry_msgs/Quaternion", *xyzw)
        pose = self._new("geometry_msgs/Pose", point, rotation)
        uncertain = self._new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self._new("geometry_msgs/Twist", vector, vector)
        twist = self._new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        transform = self._new("geometry_msgs/Transform", vector, rotation)
        fields = {
            "Odometry": {"child_frame_id": child, "pose": uncertain, "twist": twist},
            "PoseStamped": {"pose": pose},
            "PoseWithCovarianceStamped": {"pose": uncertain},
            "TransformStamped": {"child_frame_id": child, "transform": transform},
            "PointStamped": {"point": point},
        }[kind]
        package = "nav_msgs" if kind == "Odometry" else "geometry_msgs"
        self._write(topic, f"{package}/{kind}", seconds, None, **fields)

    def _new(self, name: str, *values: Any, **fields: Any) -> Any:
        return self._store.types[name.replace("/", "/msg/")](*values, **fields)

    def _write(
        self, topic: str, name: str, seconds: float, logged: float | None, **fields: Any
    ) -> None:
        stamp = self._new("builtin_interfaces/Time", int(seconds), round(seconds % 1 * 1e9))
        header = self._new("std_msgs/Header", *[0] * self._is_ros1, stamp, "frame")
        message = self._new(name, header=header, **fields)
        kind = message.__msgtype__
        if topic not in self._connections:
            connection = self._writer.add_connection(topic, kind, typestore=self._store)
            self._connections[topic] = connection
        serialize = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        nanoseconds = round((seconds if logged is None else logged) * 1e9)
        self._writer.write(self._connections[topic], nanoseconds, serialize(message, kind))


@contextlib.contextmanager
def recording(path: Path, kind: str = "ros1", compression: str | None = None) -> Iterator[Recorder]:
    """Yields a `Recorder`. A ROS 2 bag is a folder, with the files NAME.db3 or NAME.mcap."""
    writer: Any
    if kind == "ros1":
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        yield Recorder(writer, kind == "ros1")
