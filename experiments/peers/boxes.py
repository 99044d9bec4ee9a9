"""The recipes of boxes, from frames of the recipe's size and given boxes to the best place."""

import functools
import math

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

import mroi_jax as mroi
from experiments.peers.caffe import TorchCaffe
from experiments.peers.cells import tile_matrix
from experiments.peers.export import folding_signs, projection_matrix
from experiments.peers.hamming import Search, Shortlister, agreements, as_words
from experiments.peers.moments import MOMENT_VALUES, moment_bits
from experiments.peers.style import Style
from mroi_jax.methods.encoding import tile_bits

BINS = 6
_CROPS_AT_ONCE_ON_CPU = 10
_SHIFT_SIGMA = 0.1


class TorchBoxes(nn.Module):
    """`mroi-*`, `fast-rcnn-*` and `crops-*`."""

    def __init__(self, extractor: mroi.Extractor, places: mroi.DeviceMap, style: Style) -> None:
        super().__init__()
        self.recipe, self.style = extractor.recipe, style
        self.caffe = TorchCaffe(extractor, style)
        matrix = self._in_order(style.tensor(projection_matrix(extractor)))
        self.projection = style.weight(matrix.T.contiguous())
        self.shares = torch.tensor(np.asarray(places.landmarks.relative_boxes, np.float32))
        self.shares = self.shares.to(style.device)
        if places.landmarks.descriptors is not None:
            self.descriptors = style.weight(
                style.tensor(places.landmarks.descriptors).flatten(0, 1)
            )
        self.network = style.program(self.caffe)
        self.project = style.program(self._project)
        self.match = style.program(self._match)
        self._sides = torch.tensor(self.recipe.image_size[::-1] * 2, device=style.device)
        self._from_frames = style.pipeline(self._best)

    def answer(self, frames: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Each frame's best (place, score)."""
        corners = torch.tensor(boxes, dtype=torch.float32)
        return self._from_frames(torch.from_numpy(frames), corners).cpu().numpy()

    def _best(self, frames: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        scores = self.match(self.describe(frames, boxes), self.as_shares(boxes))
        return torch.stack(scores.max(dim=1)[::-1], dim=1)

    def describe(self, frames: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        if self.recipe.crop_side:
            pooled = torch.cat(list(map(self.pool_crops, frames, boxes)))
        else:
            pooled = self.pool(self.network(frames), boxes)
        return self.project(pooled).unflatten(0, boxes.shape[:2])

    def as_shares(self, boxes: torch.Tensor) -> torch.Tensor:
        return torch.cat([boxes[..., :2], boxes[..., 2:] + 1], dim=-1) / self._sides

    def pool(self, maps: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        if self.style.device == "cuda":
            from torchvision.ops import roi_pool

            # torchvision has no bfloat16 kernel.
            maps = maps.half() if maps.dtype == torch.bfloat16 else maps
            images = torch.arange(len(boxes), device=boxes.device)[:, None, None]
            rois = torch.cat([images.expand(*boxes.shape[:2], 1), boxes], dim=-1)
            return roi_pool(maps, rois.flatten(0, 1).to(maps.dtype), BINS, 1 / 16)
        # Quicker than torchvision. Boxes may overhang the map, where zeros are harmless.
        maps = functional.pad(maps, (0, 2, 0, 2)).contiguous(memory_format=torch.channels_last)
        cells = (boxes / 16 + 0.5).int().tolist()
        pooled = [
            functional.adaptive_max_pool2d(image[:, :, top : bottom + 1, left : right + 1], BINS)
            for image, corners in zip(maps.split(1), cells, strict=True)
            for left, top, right, bottom in corners
        ]
        return torch.cat(pooled)

    def pool_crops(self, frame: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        side = self.recipe.crop_side
        assert side is not None
        if self.style.device == "cuda":
            return self.network(sample_crops(frame, boxes, side))
        crops = [
            cv2.resize(frame.numpy()[top : bottom + 1, left : right + 1], (side, side))
            for left, top, right, bottom in boxes.round().int().tolist()
        ]
        batches = torch.from_numpy(np.stack(crops)).split(_CROPS_AT_ONCE_ON_CPU)
        return torch.cat([self.network(batch) for batch in batches])

    def _in_order(self, matrix: torch.Tensor) -> torch.Tensor:
        """The layers are pooled as one map, so their rows of the projection are interleaved."""
        parts = matrix.split([BINS**2 * count for count in self.caffe.channels])
        return torch.cat([part.unflatten(0, (BINS**2, -1)) for part in parts], dim=1).flatten(0, 1)

    def _unit_layers(self, pooled: torch.Tensor) -> list[torch.Tensor]:
        layers = pooled.permute(0, 2, 3, 1).float().split(self.caffe.channels, dim=-1)
        return [
            x * x.square().sum((1, 2, 3), keepdim=True).clamp(min=1e-12).rsqrt() for x in layers
        ]

    def _project(self, pooled: torch.Tensor) -> torch.Tensor:
        fused = torch.cat(self._unit_layers(pooled), dim=-1).to(self.style.dtype).flatten(1)
        projected = functional.linear(fused, self.projection).float()
        return functional.normalize(projected, dim=-1).to(self.style.dtype)

    def _match(self, queries: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        cosines = self.descriptors @ queries.flatten(0, 1).T
        cosines = cosines.view(len(self.shares), -1, *queries.shape[:2]).permute(2, 0, 1, 3)
        best, mutual, theirs = _mutual_pairs(cosines, self.shares.expand(len(queries), -1, -1, -1))
        return ((1 - (1 - best) * _shape_factor(shares[:, None], theirs)) * mutual).mean(-1)


class TorchHashedBoxes(TorchBoxes):
    """`mroi-lsh-*`, with our folded projection."""

    def __init__(
        self, extractor: mroi.Extractor, places: mroi.DeviceMap, style: Style, search: Search
    ) -> None:
        super().__init__(extractor, places, style)
        assert places.index is not None
        assert self.recipe.shortlist is not None
        self.search, self.parts = search, self.recipe.method.code_parts
        self.shortlist = Shortlister(self.parts, self.recipe.shortlist, style)
        self.global_codes = as_words(places.index.codes, style.device)[: int(places.count)]
        self.codes = as_words(places.landmarks.landmark_codes, style.device)
        corner = projection_matrix(extractor)[: sum(self.caffe.channels)]
        self.corner = style.tensor(corner[:, : tile_bits(self.recipe.bits)])
        self.moment_corner = style.tensor(corner[: self.caffe.channels[-1], :MOMENT_VALUES])
        sizes = [BINS**2 * count for count in self.caffe.channels]
        self.signs = [x.to(style.device) for x in folding_signs(extractor, sizes)]
        self.global_bits = style.program(self._global_bits)

    def _best(self, frames: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        maps = self.network(frames)
        bits = self.global_bits(maps)
        distances, shortlist = self.shortlist(bits, self.search, self.global_codes)
        projected = self.project(self.pool(maps, boxes)).unflatten(0, boxes.shape[:2])
        scores = self.match(projected, self.as_shares(boxes), shortlist)
        scores = scores * (1 - 4 / 3 * distances / (32 * self.parts[0])).clamp(min=0)
        scores, best = scores.sqrt().max(dim=1, keepdim=True)
        return torch.hstack([shortlist.gather(1, best), scores])

    def _global_bits(self, maps: torch.Tensor) -> torch.Tensor:
        layers = maps.flatten(2).mT.float().split(self.caffe.channels, dim=-1)
        cells = [functional.normalize(x - x.mean(-1, keepdim=True), dim=-1) for x in layers]
        pooling = tile_matrix(maps.shape[2:], self.recipe.global_grids, maps.device)
        tiles = ((pooling @ torch.cat(cells, -1)).to(maps.dtype) @ self.corner).flatten(1)
        values = (cells[-1].to(maps.dtype) @ self.moment_corner).float()
        moments = moment_bits(functional.normalize(values, dim=-1), maps.dtype)
        return torch.cat([tiles >= 0, moments], dim=1)

    def _in_order(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix

    def _project(self, pooled: torch.Tensor) -> torch.Tensor:
        layers = self._unit_layers(pooled - pooled.float().mean((2, 3), keepdim=True))
        length = self.projection.shape[1]
        pieces = [
            functional.pad(piece, (0, length - piece.shape[1]))
            for layer, signs in zip(layers, self.signs, strict=True)
            for piece in (layer.flatten(1) * signs).split(length, dim=1)
        ]
        folded = functools.reduce(torch.add, pieces).to(self.style.dtype)
        return functional.linear(folded, self.projection).float()

    def _match(  # type: ignore[override]
        self, projected: torch.Tensor, shares: torch.Tensor, shortlist: torch.Tensor
    ) -> torch.Tensor:
        queries = projected >= projected.mean(1, keepdim=True)
        products = agreements(queries, self.codes[shortlist].flatten(1, 2), self.style).mT
        products = products.unflatten(1, (shortlist.shape[1], -1))
        best, mutual, theirs = _mutual_pairs(products, self.shares[shortlist])
        similarity = (best * (math.pi / 2 / queries.shape[-1])).sin().clamp(min=0) * mutual
        weights = similarity**2 / _shape_factor(shares[:, None], theirs)
        moved = theirs - shares[:, None]
        x, y = ((moved[..., :2] + moved[..., 2:]) / 2).movedim(-1, 0).contiguous()
        gaps = (x[..., None] - x[..., None, :]) ** 2 + (y[..., None] - y[..., None, :]) ** 2
        support = (weights[..., None] * (gaps / (-2 * _SHIFT_SIGMA**2)).exp()).sum(-2)
        return (weights * support).sum(-1).sqrt() / queries.shape[1]


def sample_crops(frame: torch.Tensor, boxes: torch.Tensor, side: int) -> torch.Tensor:
    """Cuts out and resizes all boxes in one kernel, as a GPU needs."""
    corners = boxes[..., None]
    first, last = corners[:, :2], corners[:, 2:]
    centres = (torch.arange(side, device=frame.device) + 0.5) / side
    sources = (first + centres * (last - first + 1) - 0.5).clamp(first, last)
    x, y = (2 * sources[:, axis] / (frame.shape[1 - axis] - 1) - 1 for axis in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), dim=-1)
    image = frame.permute(2, 0, 1)[None].float()
    crops = functional.grid_sample(image, grid.flatten(0, 1)[None], align_corners=True)
    return crops[0].permute(1, 2, 0).unflatten(0, (len(boxes), side)).contiguous()


def _mutual_pairs(
    similarity: torch.Tensor, place_shares: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """From (batch, places, their boxes, boxes): each best one, if it is mutual, and its box."""
    best, partner = similarity.max(dim=2)
    own_index = torch.arange(similarity.shape[3], device=similarity.device)
    mutual = similarity.argmax(dim=3).gather(2, partner) == own_index
    theirs = place_shares.gather(2, partner[..., None].expand(-1, -1, -1, 4))
    return best.float(), mutual, theirs


def _shape_factor(shares: torch.Tensor, partners: torch.Tensor) -> torch.Tensor:
    ours, theirs = (x[..., 2:] - x[..., :2] for x in (shares, partners))
    return (0.5 * ((ours - theirs).abs() / torch.maximum(ours, theirs)).sum(-1)).exp()
