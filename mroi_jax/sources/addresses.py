"""Tells cameras and streams from files, and names them without their passwords."""

import os
import re
import sys
from typing import NamedTuple

_URL = re.compile(r"([a-z][a-z0-9+]+://)([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_CAMERA = re.compile(r"camera:(.+)|/dev/(?:video[0-9]+|v4l/.+)")
# It also finds a URL that was taken for a path, and so has lost a slash.
_LOGIN = re.compile(r"(?<![\w+])([a-z][a-z0-9+]+:/+)\S*@", re.IGNORECASE)


class Address(NamedTuple):
    """A name that is safe to show, and what FFmpeg needs to open the source."""

    name: str
    target: str
    format: str | None = None
    options: tuple[tuple[str, str], ...] = ()


def address_of(source: object) -> Address | None:
    """None unless the source is a URL, a camera, or an SDP file that describes an RTP stream."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if url := _URL.fullmatch(text):
        scheme, authority, rest = url.groups()
        # Cameras also take passwords in the path or the query, so the name ends with the host. A
        # later @ may end a password with a slash in it, and then even the host is in doubt.
        host = "..." if "@" in rest else authority.rpartition("@")[2]
        # Over UDP, RTSP loses packets whenever the machine is busy.
        options = (("rtsp_flags", "prefer_tcp"),) if scheme.startswith("rtsp") else ()
        return Address(scheme + host, text, options=options)
    if (camera := _CAMERA.fullmatch(text)) and not (os.path.isdir(text) or os.path.isfile(text)):
        return _camera(text, camera[1] or text)
    if text.lower().endswith(".sdp"):
        protocols = (("protocol_whitelist", "file,udp,rtp"),)
        return Address(os.path.basename(text), f"file:{text}", "sdp", protocols)
    return None


def without_logins(message: str) -> str:
    """Drops the user and the password from each URL in a message."""
    return _LOGIN.sub(r"\1", message) if "@" in message else message


def _camera(name: str, device: str) -> Address:
    platform: str = sys.platform
    if platform == "darwin":  # FFmpeg asks for 29.97 frames a second, which a Mac refuses.
        return Address(name, device, "avfoundation", (("framerate", "30"),))
    if platform == "win32":
        return Address(name, f"video={device}", "dshow")
    return Address(name, f"/dev/video{device}" if device.isdecimal() else device, "v4l2")
