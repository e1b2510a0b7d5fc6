"""The evaluator's types, values and state, and conversions between them."""
