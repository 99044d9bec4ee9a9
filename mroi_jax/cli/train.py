"""Train a scene classifier, with which a map searches only places of a query's kind."""

import argparse

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut, counted
from mroi_jax.cli.found import say_found
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources.listing import Listing
from mroi_jax.training.scenes import train_scene_classifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("classifier", metavar="CLASSIFIER", help="the folder to write")
    parser.add_argument("folder", metavar="FOLDER", help="holds a folder of images for each class")
    shared.add_recipe(parser)
    shared.add_weights(parser)
    parser.add_argument("--layer", help="such as fc7; by default pool5, or DINOv2's block8")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing classifier")


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    say_found(Listing.of([arguments.folder], SourceOptions(read_exif=False)))
    trained = train_scene_classifier(
        arguments.classifier,
        arguments.folder,
        arguments.recipe,
        layer=arguments.layer,
        network=arguments.network,
        weights=arguments.weights,
        overwrite=arguments.overwrite,
        on_unreadable=left_out,
        progress=True,
    )
    print(f"Wrote a classifier on {trained.classifier.layer} to {arguments.classifier}")
    for name, count in trained.images.items():
        print(f"  {name}: {counted(count, 'image')}")
    print(f"Accuracy, cross-validated: {trained.accuracy:.1%}")
    return left_out.exit_status
