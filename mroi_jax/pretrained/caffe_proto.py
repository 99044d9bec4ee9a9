"""The parts of `caffe.proto` that we read, declared to protobuf without generated code."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# An enum's values count from 0.
_ENUMS = {
    "Pool": "MAX AVE STOCHASTIC",
    "Rounding": "CEIL FLOOR",
    "Region": "ACROSS_CHANNELS WITHIN_CHANNEL",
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


def new_message(name: str, **fields: Any) -> Any:
    """A message of one of the types above."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))(**fields)


@functools.cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto")
    for name, values in _ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in _MESSAGES.items():
        file.message_type.add(
            name=name, field=[_field(*text.split()) for text in fields.split(",")]
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _field(number: str, name: str, kind: str, extra: str = "") -> Any:
    field = descriptor_pb2.FieldDescriptorProto(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if extra == "*" else field.LABEL_OPTIONAL
    if kind in _ENUMS or kind in _MESSAGES:
        field.type = field.TYPE_ENUM if kind in _ENUMS else field.TYPE_MESSAGE
        field.type_name = f".{kind}"
    else:
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    if extra == "*" and kind in ("float", "double"):
        field.options.packed = True
    elif extra not in ("", "*"):
        field.default_value = extra
    return field
