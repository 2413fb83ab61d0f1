"""Macro expansion, and the small Lisp that macro bodies are written in."""
