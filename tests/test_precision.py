"""What precision="auto" chooses on a CPU."""

import jax
import pytest

from mroi_jax.networks import precision


@pytest.mark.parametrize(
    ("xla_flags", "weights", "operands"),
    [
        ("", "int8", "bfloat16"),
        ("--xla_cpu_max_isa=AVX2", "float32", "float32"),
        ("--xla_cpu_max_isa=avx512 --xla_cpu_enable_fast_math=false", "float32", "float32"),
        ("--xla_cpu_max_isa=AVX512_VNNI", "int8", "float32"),
        ("--xla_cpu_max_isa=AVX2 --xla_cpu_max_isa=AMX", "int8", "bfloat16"),
    ],
)
def test_auto_uses_no_instructions_that_xla_is_told_to_avoid(
    monkeypatch, xla_flags, weights, operands
):
    if jax.default_backend() != "cpu":  # It also starts XLA, before the flags are changed.
        pytest.skip("the flag concerns only CPUs")
    monkeypatch.setattr(precision, "_cpuinfo", lambda: "flags: avx2 avx512_vnni avx512_bf16")
    monkeypatch.setenv("XLA_FLAGS", xla_flags)
    assert precision.network_dtype("auto").name == weights
    assert precision.operand_dtype("auto").name == operands
