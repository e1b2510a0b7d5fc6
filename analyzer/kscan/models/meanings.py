"""The words that a model may use for what a function does or what a type is."""

_MEANINGS = """
    abs accessor accessor32 accumulate all_of any_of append assembly atomic atomic_max back begin bit_count bit_pattern
    block_count block_group byte_size byte_strides bytes_fit32 cast ceil ceil_div check_dense check_rank
    check_same_numel check_same_shape check_shape_at check_size checked_cast clamp contains contiguous converted
    copy_range copy_to_symbol counter data device_copy device_memory element_size end expand fail fits32 flag
    flatten floor get global_id global_size grid_group group_count group_id host_copy host_memory ignore int_vector
    is_dense is_empty item leading_zeros like load local_id local_size masked_shuffle max min multiply24
    multiply_add24 narrow new new_1d new_strided none_of numel operand output parsed_int parsed_long permute
    power_of_two product product_before product_from properties range rank rearrange resize resize_as round
    round_down round_up same same_shape select set_output shuffle size sizes slice slice_between sources split32
    sqrt squeeze stride strides sum swap to_bfloat16 to_float to_half transpose tuple uint_vector unsqueeze view
    view_as warp_size wrap_dim
"""
_TYPE_KINDS = """
    bool char short int long half bfloat16 fp8 float double tensor tensor4 tensors sizes accessor list tuple dim3 enum
    first second conditional limits is_same unsigned signed constant accessor32 growing_list common sum_type math_type
    sum product
"""

MEANINGS = frozenset(_MEANINGS.split())
TYPE_KINDS = frozenset([*_TYPE_KINDS.split(), *(f"unsigned {name}" for name in ("char", "short", "int", "long"))])
