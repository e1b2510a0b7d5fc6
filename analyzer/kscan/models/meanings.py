"""The words that a model may use for what a function does or what a type is."""

_MEANINGS = """
    expand all_of any_of none_of
    same ignore fail flag device_memory host_memory address min max clamp abs ceil floor ceil_div round_up
    round_down multiply24 multiply_add24 leading_zeros to_half to_bfloat16 to_float to_int load atomic atomic_max
    checked_cast tuple get product product_before product_from range swap wrap_dim global_id local_id group_id
    local_size group_count global_size properties numel size sizes stride strides byte_strides byte_size
    element_size rank data accessor accessor32 fits32 split32 same_shape same_shapes like new new_1d view resize
    resize_as unsqueeze squeeze flatten select narrow transpose set_output output operand sources check_rank
    check_size check_shape_at check_same_shape check_same_numel item
"""
_TYPE_KINDS = """
    bool char short int long half bfloat16 fp8 float double tensor tensor4 tensors sizes accessor list tuple dim3 enum
    first second conditional limits is_same unsigned signed constant
"""

MEANINGS = frozenset(_MEANINGS.split())
TYPE_KINDS = frozenset([*_TYPE_KINDS.split(), *(f"unsigned {name}" for name in ("char", "short", "int", "long"))])
