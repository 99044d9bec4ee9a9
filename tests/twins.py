"""Slow, obvious NumPy versions of the kernels."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def random_codes(random, *shape):
    return random.integers(0, 2**32, shape, dtype=np.uint32)


def unpack(codes):
    return np.unpackbits(np.ascontiguousarray(codes).view(np.uint8), axis=-1, bitorder="little")


def differing_share(first, second):
    return (unpack(first) != unpack(second)).mean()


def fuse_layers(layers):
    return np.concatenate([x / np.linalg.norm(x, axis=-1, keepdims=True) for x in layers], axis=-1)


def fold(parts, length, seed):
    random = np.random.RandomState([seed, 1])
    total = np.zeros((len(parts[0]), length))
    for part in parts:
        signed = part * random.choice([-1, 1], part.shape[1])
        np.add.at(total.T, np.arange(part.shape[1]) % length, signed.T)
    return total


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


def window_worth(query, place, lag_penalty=3):
    """For two grids of codes: each pair of windows beyond chance, and each window with itself."""
    bits = query.shape[-1] * 32
    chance = round(2.5 * 3 * bits**0.5 / 2)

    def windows(cells):
        signs = np.pad(unpack(cells) * 2.0 - 1, ((1, 1), (1, 1), (0, 0)))
        return np.array(
            [signs[r : r + 3, c : c + 3].ravel() for r, c in np.ndindex(cells.shape[:2])]
        )

    ours, theirs = windows(query), windows(place)
    agreement = ours @ theirs.T / 2
    worth = agreement - lag_penalty * (agreement.max(axis=0) - agreement)
    alone = [np.square(x).sum(axis=1) / 2 - chance for x in (ours, theirs)]
    return (worth - chance).clip(min=0), alone


def window_score(query, place, lag_penalty=3, weights=(1, 1), doubt_border=False):
    """For grids of any shapes. Of equally good partners, a window takes the heaviest."""
    gains, alone = window_worth(query, place, lag_penalty)
    ours, theirs = (np.ones(len(x)) * np.ravel(w) for x, w in zip(alone, weights, strict=True))
    found = ours * [row.max() * theirs[row == row.max()].max() for row in gains]
    total, most = found.sum(), ours**2 * alone[0]
    if doubt_border and query.shape == place.shape:
        y, x = (np.indices(query.shape[:2]).reshape(2, -1) + 0.5) / np.c_[list(query.shape[:2])]
        middle = (y > 0.15) & (y < 0.75) & (x > 0.2) & (x < 0.8)
        rate = found[middle].sum() / most[middle].sum()
        unmoved = (np.diag(gains) * ours * theirs)[~middle].sum()
        total -= max(unmoved - rate * (1 + rate) / 2 * most[~middle].sum(), 0)
    return total / np.sqrt(most.sum() * (theirs**2 @ alone[1]))


def best_partners(query, place, lag_penalty=3):
    """Of equally good partners, a window takes the last."""
    gains, _ = window_worth(query, place, lag_penalty)
    return gains.max(axis=1), [np.flatnonzero(row == row.max())[-1] for row in gains]


def weighted_score(query, place, grid):
    """The default recipe's score, for the features of two images on one grid."""
    cells = np.prod(grid)
    codes = [np.reshape(x.landmark_codes[:cells], (*grid, -1)) for x in (query, place)]
    matching = window_score(*codes, 5, [x.weights[:cells] for x in (query, place)], True)
    distance = (unpack(query.global_code[:144]) != unpack(place.global_code[:144])).sum()
    cosine = 1 - 2 * distance / math.comb(96, 2)
    return np.sqrt(matching * np.exp(2 * (cosine - 1)))


def second_moments(cells, steps=5):
    """By eigenvalues, with the residual that so many of Chebyshev's steps leave."""
    values, vectors = np.linalg.eigh(np.float64(cells).T @ cells)
    ridge, nodes = len(cells) / 75, (1 + np.polynomial.chebyshev.chebpts1(steps)) / 2
    residual = (1 - (values + ridge) / (ridge + np.linalg.norm(values) * nodes[:, None])).prod(0)
    levelled = vectors * (values / (values + ridge) * (1 - residual)) @ vectors.T
    return levelled[np.triu_indices(len(values), 1)]


def in_turns(distances):
    """The places in the order in which the parts name them, each from its nearest on."""
    orders = [np.argsort(part, kind="stable") for part in distances]
    return list(dict.fromkeys(np.transpose(orders).ravel()))


def whiten(cells):
    return np.linalg.solve(cells @ cells.T + len(cells) / 22 * np.eye(len(cells)), cells)


def shortlist(query, codes, length, repeat_share, parts=()):
    """The ids of the candidates, and which of them are distinct. `parts` are slices of a code."""
    pool = np.argsort(hamming_distances(query[None], codes)[0], kind="stable")[: 8 * length]
    if parts:
        distances = [hamming_distances(query[None, x], codes[pool, x])[0] for x in parts]
        pool = pool[in_turns(distances)]
    sampled = codes[pool][:, :: max(codes.shape[1] // 40, 1)]
    near = hamming_distances(sampled, sampled) < repeat_share * 32 * sampled.shape[1]
    distinct = np.array([not near[rank, :rank].any() for rank in range(len(pool))])
    head = length - length // 3
    later = sorted(range(head, len(pool)), key=lambda rank: not distinct[rank])
    ranks = [*range(head), *later][:length]
    return pool[ranks], distinct[ranks]


def mean_of_part(values, start, stop):
    """The mean of the values from one share of the way down to another."""
    falling = np.sort(values)[::-1].repeat(100)
    return falling[round(start * len(falling)) : round(stop * len(falling))].mean()


def isolation(query, codes, rank):
    distances = hamming_distances(codes[[rank]], np.vstack([query, np.delete(codes, rank, 0)]))[0]
    ratio = (distances[0] + 1) / (np.sort(distances[1:])[:2].mean() + 1)
    return np.clip(1 - np.log(ratio) / 0.1, 0, 1)


def confidence(evidence):
    if evidence < 1:
        return np.exp(evidence - 1)
    return evidence if evidence <= 3 else 4 - np.exp(3 - evidence)


def inside_surround(image, grid):
    plain = abs(image - image[0, 0]).max(axis=-1) <= 8
    plain &= plain[::-1, ::-1]
    surround = np.zeros_like(plain)
    for turns in range(4):
        surround |= np.rot90(np.rot90(plain, turns).cumprod(axis=1), -turns).astype(bool)
    return resize_area(surround.astype(float), grid).ravel() <= 0.1


def resize_area(image, size):
    """To shrink, it splits every pixel into equal parts, and averages a whole number of them."""

    def resize(line, length):
        if length > len(line):
            return np.interp(
                (np.arange(length) + 0.5) * len(line) / length - 0.5, range(len(line)), line
            )
        return line.repeat(length).reshape(length, -1).mean(axis=1)

    for axis, length in enumerate(size):
        image = np.apply_along_axis(resize, axis, image, length)
    return image


def roi_max_pool(feature_map, boxes, scale, bins):
    """Caffe's loop, in its float32."""
    result = np.zeros((len(boxes), bins, bins, feature_map.shape[2]), feature_map.dtype)
    for index, box in enumerate(np.float32(boxes) * np.float32(scale)):
        x1, y1, x2, y2 = (int(math.copysign(math.floor(abs(float(v)) + 0.5), v)) for v in box)

        def edges(first, last, i, side):
            size = np.float32(max(last - first + 1, 1)) / np.float32(bins)
            ends = math.floor(np.float32(i) * size), math.ceil(np.float32(i + 1) * size)
            return slice(*(min(max(first + end, 0), side) for end in ends))

        for row, column in np.ndindex(bins, bins):
            height, width, _ = feature_map.shape
            cells = feature_map[edges(y1, y2, row, height), edges(x1, x2, column, width)]
            if cells.size:
                result[index, row, column] = cells.max(axis=(0, 1))
    return result


def box_scores(similarity, our_boxes, their_boxes):
    """Hou's sum, and the sum with a shift check, before either is divided by the landmarks."""
    hou, weights, shifts = 0, [], []
    for i, j in mutual_pairs(-similarity):
        ours, theirs = our_boxes[i].reshape(2, 2), their_boxes[j].reshape(2, 2)
        sides = np.diff(ours, axis=0), np.diff(theirs, axis=0)
        factor = np.exp(0.5 * (abs(sides[0] - sides[1]) / np.maximum(*sides)).sum())
        hou += 1 - (1 - similarity[i, j]) * factor
        weights.append(max(similarity[i, j], 0) ** 2 / factor)
        shifts.append((theirs - ours).mean(axis=0))
    gaps = np.linalg.norm(np.array(shifts)[:, None] - shifts, axis=-1)
    return hou, np.sqrt(weights @ np.exp(-(gaps**2) / (2 * 0.1**2)) @ weights)


def bing(model, image, count):
    """One size at a time, with OpenCV's resizing and greedy suppression."""
    height, width, _ = image.shape
    terms, rest = [], np.float32(model.filter).reshape(8, 8)
    for _ in range(2):
        terms.append((abs(rest).mean(), np.where(rest >= 0, 1, -1)))
        rest = rest - np.float32(terms[-1][0] * terms[-1][1])
    found = []
    for size, slope, offset in zip(model.sizes, model.slopes, model.offsets, strict=True):
        h, w = 16 << size // 6, 16 << size % 6
        if h > 2 * height or w > 2 * width:
            continue
        h, w = min(h, height), min(w, width)
        shape = (round(8 * width / w), round(8 * height / h))
        small = cv2.resize(image, shape, interpolation=cv2.INTER_LINEAR_EXACT).astype(float)
        steps = sum(abs(2 * np.gradient(small, axis=axis)).max(axis=2) for axis in (0, 1))
        windows = sliding_window_view(np.minimum(steps, 255) // 16, (8, 8))
        scores = sum(c * np.float32((windows * signs).sum(axis=(2, 3))) for c, signs in terms)
        struck, kept = np.zeros(scores.shape, bool), []
        for position in np.argsort(scores, axis=None, kind="stable")[::-1]:
            y, x = divmod(position, scores.shape[1])
            if not struck[y, x] and len(kept) < 250:
                struck[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3] = True
                left, top = x * (w // 8), y * (h // 8)
                box = (left, top, min(left + w, width) - 1, min(top + h, height) - 1)
                kept.append((scores[y, x] * np.float32(slope) + np.float32(offset), box))
        found += kept[::-1]
    return [box for _, box in sorted(found, key=lambda pair: -pair[0])[:count]]


def caffe_layers(net, values):
    """Runs a chain from `experiments.random_caffe` on one CHW image, and returns every blob."""
    blobs = {}
    for layer in net.graph:
        if layer.kind == "convolution":
            values = _convolution(layer, values, *net.weights[layer.name])
        elif layer.kind == "inner_product":
            weight, bias = net.weights[layer.name]
            values = (weight @ values.ravel() + bias)[:, None, None]
        elif layer.kind == "relu":
            values = np.maximum(values, layer.negative_slope * values)
        elif layer.kind == "lrn":
            half = layer.lrn_size // 2
            sums = [
                (values[max(c - half, 0) : c + half + 1] ** 2).sum(0) for c in range(len(values))
            ]
            values = (
                values * (layer.k + layer.alpha / layer.lrn_size * np.array(sums)) ** -layer.beta
            )
        else:
            values = _pool(layer, values)
        blobs[layer.blob] = values
    return blobs


def _convolution(layer, values, weight, bias):
    images, kernel = values.transpose(1, 2, 0)[None], weight.transpose(2, 3, 1, 0)
    sums = convolve(images, kernel, layer.stride, layer.pad, layer.dilation)
    return (sums[0] + bias).transpose(2, 0, 1)


def convolve(images, kernel, stride, pad, dilation):
    spans = np.multiply(dilation, np.subtract(kernel.shape[:2], 1)) + 1
    padded = np.pad(np.float64(images), [(0, 0), *zip(pad, pad, strict=True), (0, 0)])
    windows = sliding_window_view(padded, spans, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    groups = images.shape[-1] // kernel.shape[2]
    parts = zip(np.split(windows, groups, 3), np.split(np.float64(kernel), groups, 3), strict=True)
    return np.concatenate([np.einsum("byxcij,ijco->byxo", *part) for part in parts], axis=-1)


def _pool(layer, values):
    window, stride, pad = layer.window[0], layer.stride[0], layer.pad[0]

    def spans(side):
        count = math.ceil((side + 2 * pad - window) / stride) + 1
        count -= pad > 0 and (count - 1) * stride >= side + pad
        return [
            (i * stride - pad, min(i * stride - pad + window, side + pad)) for i in range(count)
        ]

    def reduce(top, bottom, left, right):
        cells = values[:, max(top, 0) : bottom, max(left, 0) : right]
        if layer.kind == "max_pool":
            return cells.max(axis=(1, 2))
        return cells.sum(axis=(1, 2)) / ((bottom - top) * (right - left))

    rows, columns = map(spans, values.shape[1:])
    return np.array([[reduce(*y, *x) for x in columns] for y in rows]).transpose(2, 0, 1)


def relative_error(found, expected):
    assert found.shape == expected.shape
    return abs(np.asarray(found) - expected).max() / abs(expected).max()


def structured_matrix(projection):
    """The dense matrix that a structured projection stands for."""
    sources, signs = np.asarray(projection.sources), np.asarray(projection.signs)
    sketch = np.zeros((projection.inputs, sources.shape[1]))
    np.add.at(sketch, (sources, np.indices(sources.shape)[1]), signs)
    hadamard = np.ones((1, 1))
    while len(hadamard) < sources.shape[1]:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]]) / 2**0.5
    return (sketch @ hadamard)[:, : projection.outputs]


def seqslam(places_grey, queries_grey):
    """OpenSeqSLAM's costs as (place, query), infinite where it gives no answer."""

    def describe(images):
        result = np.zeros(images.shape)
        for n, y, x in np.ndindex(len(images), images.shape[1] // 8, images.shape[2] // 8):
            there = np.s_[n, 8 * y : 8 * y + 8, 8 * x : 8 * x + 8]
            result[there] = (images[there] - images[there].mean()) / images[there].std(ddof=1)
        return result.reshape(len(images), -1)

    differences = abs(describe(places_grey)[:, None] - describe(queries_grey)[None]).sum(axis=-1)
    enhanced = np.zeros(differences.shape)
    for row in range(len(differences)):
        near = differences[max(row - 5, 0) : row + 6]
        enhanced[row] = (differences[row] - near.mean(axis=0)) / near.std(axis=0, ddof=1)
    costs = np.full(differences.shape, np.inf)
    for query in range(5, len(queries_grey) - 5):
        for start, tenths in np.ndindex(len(places_grey) - 12, 5):
            line = [enhanced[start + (8 + tenths) * t // 10, query - 5 + t] for t in range(11)]
            costs[start + 5, query] = min(costs[start + 5, query], sum(line))
    return costs
