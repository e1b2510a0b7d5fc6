"""Terms, values, paths and hazards: what evaluating any language works with and leaves behind."""
