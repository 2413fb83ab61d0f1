"""From Lisp text or a Python function to IR."""
