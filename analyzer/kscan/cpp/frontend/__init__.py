"""From source text to IR. The only package that sees a syntax node."""
