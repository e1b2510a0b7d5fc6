"""Cut a real source file down to a translation unit that builds on its own.

The compiler must see the user's text, with its macros and `#if` branches, so this works on tokens
and never on a syntax tree: a declaration is kept whole or blanked, and every line keeps its number.
"""
