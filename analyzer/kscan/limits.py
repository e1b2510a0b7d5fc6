"""Limits on input, each set well above real code. Past one, the file is skipped and named."""

FILE_BYTES = 8 * 2**20
NESTING = 256  # brackets
EXPRESSION_DEPTH = 1500  # operators in one chain
MACRO_TOKENS = 400_000  # produced for one declaration
MACRO_DEPTH = 128
SECONDS_PER_FILE = 120  # of CPU time
