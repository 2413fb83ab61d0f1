"""The type checker's rules for the forms that a Python function is lowered to."""
