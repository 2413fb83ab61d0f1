"""Writes LLVM IR text. These files share a `Context`, the state of the function being written."""
