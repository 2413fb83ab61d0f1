"""Importing this fills the evaluator's tables with all of its forms and functions."""

from clcuda.lang.frontend.macros import (  # noqa: F401
    assignment,
    backquote,
    control,
    lists,
    loop,
    numeric,
    sequences,
    text,
    type_predicates,
)
