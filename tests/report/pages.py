"""Reads a report without a browser."""

import base64
import io
from html.parser import HTMLParser

from PIL import Image


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._pieces.append(data)

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]

    def images(self, alt):
        sources = (found["src"] for _, found in self.elements if found.get("alt") == alt)
        return [Image.open(io.BytesIO(base64.b64decode(x.partition(",")[2]))) for x in sources]
