"""The words that a model may use for what a function does or what a type is."""

_MEANINGS = """
    abs accessor accessor32 all_of any_of atomic atomic_max block_group byte_size byte_strides ceil ceil_div
    check_rank check_same_numel check_same_shape check_shape_at check_size checked_cast clamp contiguous counter data
    device_memory element_size expand fail fits32 flag flatten floor get global_id global_size grid_group group_count
    group_id host_memory ignore int_vector is_dense item leading_zeros like load local_id local_size max min
    multiply24 multiply_add24 narrow new new_1d none_of numel operand output product product_before product_from
    properties range rank resize resize_as round_down round_up same same_shape select set_output shuffle size sizes
    sources split32 squeeze stride strides swap to_bfloat16 to_float to_half transpose tuple unsqueeze view
    warp_size wrap_dim
"""
_TYPE_KINDS = """
    bool char short int long half bfloat16 fp8 float double tensor tensor4 tensors sizes accessor list tuple dim3 enum
    first second conditional limits is_same unsigned signed constant
"""

MEANINGS = frozenset(_MEANINGS.split())
TYPE_KINDS = frozenset([*_TYPE_KINDS.split(), *(f"unsigned {name}" for name in ("char", "short", "int", "long"))])
