"""Operations on values: arithmetic, lists, tensors, members and elements."""
