"""Places a bag's frames by its satellite fixes, its odometry or its poses."""

import contextlib
import math
import re
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Position, checked
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.tracks import Fix, Track, place_on_track
from mroi_jax.sources.bag_clocks import Clock, clock_of, seconds_on, times_of
from mroi_jax.sources.bag_files import Bag, named_topic

_POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
_PREFERRED = (("sensor_msgs/msg/NavSatFix",), ("nav_msgs/msg/Odometry",), _POSES)
# These are often of some other thing than the robot, so they are read only by name.
_ON_REQUEST = ("geometry_msgs/msg/TransformStamped", "geometry_msgs/msg/PointStamped")
_COMMAND_TOPIC = re.compile("goal|initial_?pose|setpoint|target|waypoint", re.IGNORECASE)
_NO_FIX = -1  # NavSatStatus.STATUS_NO_FIX.
_LEAST_LEVEL = 0.2  # The cosine of the steepest pitch at which there is still a heading.


def place_from_bag(
    bag: Bag, frames: list[Frame], camera: Clock, options: SourceOptions
) -> list[Frame]:
    """By the topic that was named, or else by the first kind of topic that places any frame."""

    def placed_by(topic: str, track: Track) -> list[Frame]:
        placed = place_on_track(track, frames, options)
        return [x.placed(x.position, x.heading, topic) for x in placed]

    if options.position_topic is not None:
        topics = bag.topics(sum(_PREFERRED, _ON_REQUEST))
        topic = named_topic(bag, topics, options.position_topic, "--position_topic")
        if (track := _track(bag, topic, camera)) is None:
            raise MroiError(f"{topic} in {bag.path} has no valid position; choose another topic")
        return placed_by(topic, track)
    for types in _PREFERRED:
        usable = {}
        for topic in bag.topics(types):
            if not _COMMAND_TOPIC.search(topic) and (track := _track(bag, topic, camera)):
                with contextlib.suppress(MroiError):  # It covers none of the frames.
                    usable[topic] = placed_by(topic, track)
        if len(usable) > 1:
            raise MroiError(
                f"{bag.path} has positions on {len(usable)} topics: {', '.join(usable)}; "
                "choose one with --position_topic"
            )
        if usable:
            return usable.popitem()[1]
    return frames


def _track(bag: Bag, topic: str, camera: Clock) -> Track | None:
    times, poses = [], []
    for message in bag.messages(topic):
        position, heading = _pose(message.fields)
        with contextlib.suppress(MroiError):  # Drivers send NaN while they have no position.
            if position is not None:
                poses.append((checked(position), heading))
                times.append(times_of(message))
    if not poses:
        return None
    seconds = seconds_on(camera, clock_of(times)).tolist()
    return Track(bag.path, [[Fix(x, *pose) for x, pose in zip(seconds, poses, strict=True)]])


def _pose(fields: Any) -> tuple[Position | None, float | None]:
    if hasattr(fields, "latitude"):
        position = Geographic(fields.latitude, fields.longitude)
        return (position if any(position) and fields.status.status != _NO_FIX else None), None
    if hasattr(fields, "point"):
        return _local(fields.point), None
    is_optical = "optical" in getattr(fields, "child_frame_id", "")
    if hasattr(fields, "transform"):
        point, rotation = fields.transform.translation, fields.transform.rotation
    else:
        pose = getattr(fields.pose, "pose", fields.pose)  # A covariance adds a level.
        point, rotation = pose.position, pose.orientation
    return _local(point), _heading(rotation.x, rotation.y, rotation.z, rotation.w, is_optical)


def _local(point: Any) -> Local:
    return Local(point.x, point.y, point.z)


def _heading(x: float, y: float, z: float, w: float, is_optical: bool) -> float | None:
    """Degrees clockwise from +y. In ROS a body faces along its x axis, and a lens along its z."""
    if is_optical:
        along_x, along_y = 2 * (x * z + w * y), 2 * (y * z - w * x)
    else:
        along_x, along_y = w * w + x * x - y * y - z * z, 2 * (x * y + w * z)
    if math.hypot(along_x, along_y) > _LEAST_LEVEL * (w * w + x * x + y * y + z * z):
        return math.degrees(math.atan2(along_x, along_y)) % 360
    return None
