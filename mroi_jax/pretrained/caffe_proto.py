"""The parts of `caffe.proto` that we support, declared to protobuf without generated code."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# An enum's values count from 0.
_ENUMS = {
    "Pool": "MAX AVE STOCHASTIC",
    "Rounding": "CEIL FLOOR",
    "Region": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "Word": """TRAIN TEST DEFAULT CAFFE CUDNN STRICT PERMISSIVE FAN_IN FAN_OUT AVERAGE LEVELDB LMDB
        FULL VALID BATCH_SIZE NONE L1 L2""",  # The values of all the enums in `_IGNORED`.
    "V1Type": """NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA
        HDF5_OUTPUT IM2COL IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS
        POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH WINDOW_DATA ELTWISE POWER
        SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA SLICE MVN
        ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION""",
}

# A field is "number name type", then "*" if it repeats, or else its default if that is not 0.
_MESSAGES = {
    "Shape": "1 dim int64 *",
    "Blob": """1 num int32, 2 channels int32, 3 height int32, 4 width int32, 5 data float *,
        7 shape Shape, 8 double_data double *""",
    "Convolution": """1 num_output uint32, 2 bias_term bool true, 3 pad uint32 *,
        4 kernel_size uint32 *, 5 group uint32 1, 6 stride uint32 *, 9 pad_h uint32,
        10 pad_w uint32, 11 kernel_h uint32, 12 kernel_w uint32, 13 stride_h uint32,
        14 stride_w uint32, 16 axis int32 1, 18 dilation uint32 *""",
    "Pooling": """1 pool Pool, 2 kernel_size uint32 *, 3 stride uint32 *, 4 pad uint32 *,
        5 kernel_h uint32, 6 kernel_w uint32, 7 stride_h uint32, 8 stride_w uint32, 9 pad_h uint32,
        10 pad_w uint32, 12 global_pooling bool, 13 round_mode Rounding""",
    "Lrn": """1 local_size uint32 5, 2 alpha float 1, 3 beta float 0.75, 4 norm_region Region,
        5 k float 1""",
    "InnerProduct": "1 num_output uint32, 2 bias_term bool true, 5 axis int32 1, 6 transpose bool",
    "Dropout": "2 scale_train bool true",
    "Relu": "1 negative_slope float",
    "RoiPooling": "1 pooled_h uint32, 2 pooled_w uint32, 3 spatial_scale float 1",
    "Input": "1 shape Shape *",
    "V0Layer": """1 name string, 2 type string, 3 num_output uint32, 4 biasterm bool true,
        7 pad uint32, 8 kernelsize uint32, 9 group uint32 1, 10 stride uint32 1, 11 pool Pool,
        13 local_size uint32 5, 14 alpha float 1, 15 beta float 0.75, 22 k float 1,
        50 blobs Blob *""",
    "V1Layer": """1 layer V0Layer, 2 bottom string *, 3 top string *, 4 name string, 5 type V1Type,
        6 blobs Blob *, 10 convolution_param Convolution, 17 inner_product_param InnerProduct,
        18 lrn_param Lrn, 19 pooling_param Pooling, 30 relu_param Relu""",
    "Layer": """1 name string, 2 type string, 3 bottom string *, 4 top string *, 7 blobs Blob *,
        106 convolution_param Convolution, 117 inner_product_param InnerProduct, 118 lrn_param Lrn,
        121 pooling_param Pooling, 123 relu_param Relu, 143 input_param Input,
        108 dropout_param Dropout, 8266711 roi_pooling_param RoiPooling""",
    "Net": """1 name string, 2 layers V1Layer *, 3 input string *, 4 input_dim int32 *,
        8 input_shape Shape *, 100 layer Layer *""",
}

_FILLERS = "Filler weight_filler bias_filler"
_TRAINING = """float loss_weight blobs_lr weight_decay, Training include exclude accuracy_param
    contrastive_loss_param data_param dummy_data_param flatten_param hdf5_data_param
    hdf5_output_param hinge_loss_param image_data_param infogain_loss_param loss_param
    memory_data_param python_param slice_param softmax_param transform_param window_data_param"""
# The fields that a prototxt may have and we do not read, as "type name name ...". They are declared
# so that protobuf can refuse all others: a misspelt `stride` would else silently become 1.
_IGNORED = {
    "Net": "bool force_backward debug_info, Training state",
    "Layer": f"{_TRAINING} param, Word phase, bool propagate_down",
    "V1Layer": f"{_TRAINING}, string param, Word blob_share_mode, Dropout dropout_param",
    "V0Layer": f"""{_FILLERS}, string source meanfile det_crop_mode, bool mirror shuffle_images,
        float blobs_lr weight_decay dropout_ratio scale batchsize cropsize rand_skip new_height
        new_width det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad""",
    "Convolution": f"{_FILLERS}, Word engine, bool force_nd_im2col",
    "InnerProduct": _FILLERS,
    "Dropout": "float dropout_ratio",
    **dict.fromkeys(("Pooling", "Lrn", "Relu"), "Word engine"),
    "Filler": "string type, float value min max mean std sparse, Word variance_norm",
    # This one message stands for all of Caffe's settings for data, losses and learning rates.
    "Training": """Filler data_filler, Shape shape, Word phase share_mode backend engine norm
        normalization, string name stage not_stage source mean_file root_folder crop_mode file_name
        module layer param_str, bool mirror shuffle is_color force_color force_gray normalize
        force_encoded_color cache_images legacy_version share_in_parallel, float lr_mult decay_mult
        level min_level max_level batch_size rand_skip prefetch scale crop_size mean_value num
        channels height width new_height new_width fg_threshold bg_threshold fg_fraction
        context_pad top_k axis end_axis ignore_label margin slice_point slice_dim""",
}
_FIRST_IGNORED_NUMBER = 500_000_000  # No caffemodel has such a field, so none is misread as these.


def new_message(name: str, **fields: Any) -> Any:
    """A message of one of the types above."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))(**fields)


@functools.cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto")
    for name, values in _ENUMS.items():
        # Each gets a message around it, since two enums side by side may not share a value's name.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name in _MESSAGES | _IGNORED:
        fields = [_field(*text.split()) for text in _MESSAGES.get(name, "").split(",") if text]
        for kind, *names in (text.split() for text in _IGNORED.get(name, "").split(",") if text):
            for ignored in names:
                fields.append(_field(_FIRST_IGNORED_NUMBER + len(fields), ignored, kind, "*"))
        file.message_type.add(name=name, field=fields)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _field(number: str | int, name: str, kind: str, extra: str = "") -> Any:
    field = descriptor_pb2.FieldDescriptorProto(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if extra == "*" else field.LABEL_OPTIONAL
    if kind in _ENUMS | _MESSAGES | _IGNORED:
        field.type = field.TYPE_ENUM if kind in _ENUMS else field.TYPE_MESSAGE
        field.type_name = f".{kind}.Value" if kind in _ENUMS else f".{kind}"
    else:
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    if extra == "*" and kind in ("float", "double"):
        field.options.packed = True
    elif extra not in ("", "*"):
        field.default_value = extra
    return field
