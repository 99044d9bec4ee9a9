"""Writes answers as GeoJSON (RFC 7946), for QGIS and web maps."""

import json
from typing import TextIO

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, to_geographic
from mroi_jax.results.json_lines import json_fields, json_traverse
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
    stream.write('{"type": "FeatureCollection", "features": [\n')
    queries, separator = 0, ""
    try:
        for query, matches in answers:
            queries += 1
            for rank, match in enumerate(matches, start=1):
                # The comma leads, so that each feature's line is whole before the next is known.
                feature = json.dumps(_feature(query, rank, match, with_traverse))
                stream.write(f"{separator}{feature}\n")
                separator = ","
    finally:  # A live source ends with an error or with Ctrl-C.
        stream.write("]}\n")
    return queries


def _feature(query: str, rank: int, match: Match, with_traverse: bool) -> dict[str, object]:
    geometry = None  # The standard's way to say that a feature has no place.
    if match.position and (degrees := to_geographic(match.position)):
        longitude_first = [round(angle, DEGREE_DECIMALS) for angle in reversed(degrees)]
        geometry = {"type": "Point", "coordinates": longitude_first}
    elif match.position:
        check_on_globe(match.position)
    properties = json_fields(query, rank, match) | json_traverse(match, with_traverse)
    return {"type": "Feature", "geometry": geometry, "properties": properties}
