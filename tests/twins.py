"""Slow, obvious NumPy versions of the kernels."""

import itertools

import numpy as np


def random_codes(random, *shape):
    return random.integers(0, 2**32, shape, dtype=np.uint32)


def unpack(codes):
    return np.unpackbits(np.ascontiguousarray(codes).view(np.uint8), axis=-1, bitorder="little")


def differing_share(first, second):
    return (unpack(first) != unpack(second)).mean()


def fuse_layers(layers):
    return np.concatenate([x / np.linalg.norm(x, axis=-1, keepdims=True) for x in layers], axis=-1)


def hamming_distances(queries, codes):
    bits = unpack(codes)
    return np.array([(query != bits).sum(axis=1) for query in unpack(queries)])


def search(queries, codes, top_k):
    distances = hamming_distances(queries, codes)
    ids = np.argsort(distances, axis=1, kind="stable")[:, :top_k]
    return np.take_along_axis(distances, ids, axis=1), ids


def mutual_pairs(distances):
    partners = enumerate(distances.argmin(axis=1))
    return [(i, j) for i, j in partners if distances[:, j].argmin() == i]


def window_score(query, place, window):
    def landmarks(cells):
        corners = itertools.product(*(range(side - window + 1) for side in cells.shape[:2]))
        return np.array([cells[r : r + window, c : c + window].ravel() for r, c in corners])

    shares = hamming_distances(landmarks(query), landmarks(place))
    shares = shares / (window**2 * query.shape[-1] * 32)
    return sum(1 - 2 * shares[pair] for pair in mutual_pairs(shares)) / len(shares)


def resize_area(image, size):
    """Splits every pixel into equal parts, of which each new pixel averages a whole number."""
    (height, width, channels), (rows, columns) = image.shape, size
    image = image.repeat(rows, axis=0).reshape(rows, height, width, channels).mean(axis=1)
    return image.repeat(columns, axis=1).reshape(rows, columns, width, channels).mean(axis=2)
