"""Converts Caffe weights to an Orbax checkpoint. It is `mroi convert`, with the same arguments.

python weights/convert.py MODEL CHECKPOINT [--prototxt FILE] [--mean FILE] [--overwrite]
"""

import sys

from mroi_jax.__main__ import main

if __name__ == "__main__":
    sys.argv.insert(1, "convert")
    main()
