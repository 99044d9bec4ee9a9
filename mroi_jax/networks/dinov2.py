"""DINOv2 (Oquab et al. 2023): a vision transformer over cells of 14x14 pixels.

Products run at the precision of the weights. The residual stream, the norms and the softmax stay
in float32. With int8 weights, the blocks' linear layers run in integers.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.int8 import Int8Linear, int8_linear
from mroi_jax.kernels.products import product

CELL_PIXELS = 14
HEAD_WIDTH = 64
FINAL = "final"  # The last block, after the final norm.
CLASS_TOKEN = "class_token"  # One vector an image, also after the final norm.
AFTER_FINAL_NORM = (FINAL, CLASS_TOKEN)
MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)


def block_name(number: int) -> str:
    """Blocks count from 1, as `hidden_states` does in `transformers`."""
    return f"block{number}"


def attention_name(number: int) -> str:
    """The tokens halfway through a block, before its MLP."""
    return f"attention{number}"


def positions_name(rows: int, columns: int) -> str:
    """The position table is resized at load, once for each grid."""
    return f"positions_{rows}x{columns}"


def cell_strides(layers: tuple[str, ...]) -> dict[str, float | None]:
    """The pixels from one cell to the next, for those of the layers that have cells."""
    return {layer: CELL_PIXELS for layer in layers if layer != CLASS_TOKEN}


class Linear(nn.Module):
    features: int
    dtype: np.dtype

    @property
    def is_int8(self) -> bool:
        return self.has_variable("params", "gain")

    @nn.compact
    def __call__(self, tokens: Float[Array, "tokens inputs"]) -> Float[Array, "tokens features"]:
        if self.is_int8:
            return int8_linear(Int8Linear(**self.variables["params"]), tokens)
        shape = (tokens.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape, self.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return product("ti,io->to", tokens, kernel, self.dtype) + bias[None]


class Block(nn.Module):
    """One transformer block. All images' tokens form one matrix, for one large product a layer."""

    dtype: np.dtype
    mlp_width: int

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "tokens width"], images: int
    ) -> tuple[Float[Array, "tokens width"], Float[Array, "tokens width"]]:
        """The tokens after the attention, and after the MLP."""
        width = tokens.shape[-1]

        normed = nn.LayerNorm(epsilon=1e-6, name="norm1")(tokens)
        qkv = Linear(3 * width, self.dtype, name="qkv")(normed)
        attended = _attend(qkv.reshape(images, -1, 3, width // HEAD_WIDTH, HEAD_WIDTH), self.dtype)
        tokens += Linear(width, self.dtype, name="mix")(attended)

        normed = nn.LayerNorm(epsilon=1e-6, name="norm2")(tokens)
        widen = Linear(self.mlp_width, self.dtype, name="fc1")
        hidden = (_rough_gelu if widen.is_int8 else _gelu)(widen(normed))
        return tokens, tokens + Linear(width, self.dtype, name="fc2")(hidden)


def _attend(
    qkv: Float[Array, "images tokens 3 heads head_width"], dtype: np.dtype
) -> Float[Array, "rows width"]:
    images, tokens, _, heads, _ = qkv.shape
    queries, keys, values = (
        qkv[:, :, part].swapaxes(1, 2).reshape(-1, tokens, HEAD_WIDTH) for part in range(3)
    )
    logits = product("hqd,hkd->hqk", queries * HEAD_WIDTH**-0.5, keys, dtype)
    weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    mixed = product("hqk,hkd->hqd", weights, values, dtype)
    # Dividing after the product saves a pass over the larger table. On CPU, any step on under 4,096
    # values would cut the attention into three kernels, so the sums are first spread out.
    mixed /= weights.sum(axis=-1, keepdims=True) + 0 * mixed
    by_head = mixed.reshape(images, heads, tokens, HEAD_WIDTH)
    return unfused(lambda: by_head.swapaxes(1, 2).reshape(images * tokens, -1))


def _gelu(values: jax.Array) -> jax.Array:
    # The exact GELU. jax.nn.gelu goes through erfc, which XLA expands to a longer formula.
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


def _rough_gelu(values: jax.Array) -> jax.Array:
    """A minimax polynomial, within 0.003 of GELU up to ±8: less than int8 then rounds away."""
    near = jnp.clip(values, -3, 3)
    square = near * near
    odd = 0.38758299 + square * (-0.05306249 + square * (0.004624048 - square * 0.0001619049))
    return values * (0.5 + near * odd)


class Dinov2(nn.Module):
    """Returns the cells after the named blocks, or the class token.

    Attributes:
        layers: Names such as "attention8", "block9" or "final". What follows them is not run.
        depth: The number of the last block that they need.
        width: The values in a token: 384 for DINOv2-small.
        dtype: The precision of the operands of the products that are not in int8.
        mlp_width: The hidden values in a block's MLP. By default it is four times `width`.
    """

    layers: tuple[str, ...]
    depth: int
    width: int
    dtype: np.dtype
    mlp_width: int | None = None

    @property
    def runs_final_norm(self) -> bool:
        return any(layer in AFTER_FINAL_NORM for layer in self.layers)

    @nn.compact
    def __call__(
        self, images_rgb: Float[Array, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch ..."]]:
        batch = len(images_rgb)
        rows, columns = (side // CELL_PIXELS for side in images_rgb.shape[1:3])
        mean, std = (np.array([[[rgb]]], np.float32) * 255 for rgb in (MEAN_RGB, STD_RGB))
        pixels = (images_rgb - mean) / std
        patches = pixels.reshape(batch, rows, CELL_PIXELS, columns, -1).swapaxes(2, 3)
        patches = patches.reshape(batch * rows * columns, -1)

        cells = Linear(self.width, self.dtype, name="patches")(patches)
        shape = (1, rows * columns, self.width)
        positions = self.param(positions_name(rows, columns), nn.initializers.zeros, shape)
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, self.width))
        cells = cells.reshape(batch, -1, self.width) + positions
        tokens = jnp.concatenate([class_token.repeat(batch, axis=0), cells], axis=1)
        tokens = tokens.reshape(-1, self.width)

        outputs: dict[str, jax.Array] = {}
        for number in range(1, self.depth + 1):
            block = Block(self.dtype, self.mlp_width or 4 * self.width, name=block_name(number))
            halfway, tokens = block(tokens, batch)
            outputs |= {attention_name(number): halfway, block_name(number): tokens}
        if self.runs_final_norm:
            outputs[FINAL] = nn.LayerNorm(epsilon=1e-6, name=FINAL)(tokens)

        def layer(name: str) -> jax.Array:
            if name == CLASS_TOKEN:
                return outputs[FINAL].reshape(batch, -1, self.width)[:, 0]
            cells = outputs[name].reshape(batch, -1, self.width)[:, 1:]
            return cells.reshape(batch, rows, columns, -1)

        return {name: layer(name) for name in self.layers}
