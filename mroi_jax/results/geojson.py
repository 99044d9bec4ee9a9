"""Writes answers as GeoJSON (RFC 7946), for QGIS and web maps."""

import json
import math
from typing import TextIO

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, to_geographic
from mroi_jax.results.matches import DEGREE_DECIMALS, Answers, Match


def check_on_globe(position: Position | None) -> None:
    """Refuses, given any one position of a map, to make GeoJSON of a map that cannot have it."""
    if position is None or to_geographic(position) is None:
        raise MroiError(
            "GeoJSON needs latitude and longitude, or UTM with a zone, and the map has neither; "
            "write CSV instead"
        )


def write_geojson(answers: Answers, stream: TextIO, *, with_traverse: bool = False) -> int:
    """Writes one feature for each match, as they arrive, and counts the queries."""
    stream.write('{"type": "FeatureCollection", "features": [')
    queries, separator = 0, "\n"
    for query, matches in answers:
        queries += 1
        for rank, match in enumerate(matches, start=1):
            stream.write(separator + json.dumps(_feature(query, rank, match, with_traverse)))
            separator = ",\n"
    stream.write("\n]}\n")
    return queries


def _feature(query: str, rank: int, match: Match, with_traverse: bool) -> dict[str, object]:
    geometry = None  # The standard's way to say that a feature has no place.
    if match.position and (degrees := to_geographic(match.position)):
        longitude_first = [round(angle, DEGREE_DECIMALS) for angle in reversed(degrees)]
        geometry = {"type": "Point", "coordinates": longitude_first}
    elif match.position:
        check_on_globe(match.position)
    properties = {
        "query": query,
        "rank": rank,
        "place": match.place,
        "score": _figure(match.score),
        "confidence": _figure(match.confidence),
        "accepted": bool(match.accepted),
    }
    if with_traverse:
        properties["traverse"] = match.traverse
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _figure(value: float) -> float | None:
    return round(float(value), 4) if math.isfinite(value) else None  # JSON has no infinity.
