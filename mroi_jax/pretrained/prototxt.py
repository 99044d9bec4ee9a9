"""Finds misspelt fields in a prototxt. Protobuf passes over all that we do not read, or none."""

import re
from pathlib import Path
from typing import Any

from mroi_jax.errors import MroiError

MAX_NESTING = 32

_FILLERS = "weight_filler bias_filler"
_TRAINING = "param blobs_lr weight_decay loss_weight include exclude"
_OTHER_LAYERS = """accuracy argmax batch_norm bias clip concat contrastive_loss crop data dropout
    dummy_data eltwise elu embed exp flatten hdf5_data hdf5_output hinge_loss image_data
    infogain_loss log loss memory_data mvn parameter power prelu python recurrent reduction reshape
    scale sigmoid slice softmax spp swish tanh threshold tile transform window_data"""
_OTHER_SETTINGS = " ".join(f"{kind}_param" for kind in _OTHER_LAYERS.split())
# The rest of Caffe's fields, for each message in `caffe_proto`. None changes a layer that we run.
_UNREAD = {
    "Net": "force_backward state debug_info",
    "Layer": f"{_TRAINING} {_OTHER_SETTINGS} phase propagate_down",
    "V1Layer": f"{_TRAINING} {_OTHER_SETTINGS} blob_share_mode",
    "V0Layer": f"""{_FILLERS} blobs_lr weight_decay dropout_ratio source scale meanfile batchsize
        cropsize mirror rand_skip det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad
        det_crop_mode new_num new_channels new_height new_width shuffle_images concat_dim
        hdf5_output_param""",
    "Blob": "diff double_diff",
    "Convolution": f"{_FILLERS} engine force_nd_im2col",
    "InnerProduct": _FILLERS,
    "Dropout": "dropout_ratio",
    **dict.fromkeys(("Pooling", "Lrn", "Relu"), "engine"),
}
# A comment, a string, a bracket, or a word with the mark that makes it the name of a field.
_TOKEN = re.compile(
    r"""#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[{}<>]|(\w+)\s*(?=([:{<])?)"""
)


def check_fields(path: Path, text: str, descriptor: Any) -> None:
    """Refuses a field that Caffe would refuse, and nesting that would exhaust the parser."""
    # The type of each open message, or None if it is not read, with the name of its latest field.
    opened: list[tuple[Any, str]] = [(descriptor, "")]
    for token in _TOKEN.finditer(text):
        message, name = opened[-1]
        if token[2]:
            name = token[1]
            opened[-1] = message, name
            if message and not _is_known(message, name):
                line = text.count("\n", 0, token.start()) + 1
                raise MroiError(
                    f"{path}, line {line}: Caffe has no field {name[:40]} here; "
                    "correct or remove it"
                )
        elif token[0] in "{<":
            field = message and message.fields_by_name.get(name)
            opened.append((field and field.message_type, ""))
            if len(opened) > MAX_NESTING:
                raise MroiError(f"{path} nests deeper than {MAX_NESTING} levels; check the file")
        elif token[0] in "}>" and len(opened) > 1:
            opened.pop()


def _is_known(message: Any, name: str) -> bool:
    return name in message.fields_by_name or name in _UNREAD.get(message.name, "").split()
