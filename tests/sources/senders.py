"""A camera on loopback, which sends what a test tells it to."""

import contextlib
import io
import socket
import threading

from PIL import Image

MJPEG_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=f\r\n\r\n"


@contextlib.contextmanager
def sender(script):
    """Yields HOST:PORT. `script(send, finished)` serves one request, and then hangs up."""
    finished = threading.Event()

    def serve():
        with contextlib.suppress(OSError), server.accept()[0] as connection:
            connection.recv(2**16)
            script(connection.sendall, finished)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            finished.set()


def jpeg_part(pixels):
    """One frame of the MJPEG that IP cameras serve."""
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    head = f"--f\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
    return head.encode() + jpeg.getvalue() + b"\r\n"


def mjpeg(images, *, then_stall=False):
    def script(send, finished):
        send(MJPEG_HEAD + b"".join(map(jpeg_part, images)))
        if then_stall:
            finished.wait()

    return script


def web_file(content, *, sent=None):
    """A file of a stated length, of which only the first `sent` bytes may come."""
    head = f"HTTP/1.0 200 OK\r\nContent-Length: {len(content)}\r\n\r\n".encode()
    return lambda send, finished: send(head + content[:sent])
