"""The operations that an `ir.Op` can name: one row each, read by every pass and back end."""

from clcuda.lang.ir.builtins import arithmetic, concurrency, maths, tensor_cores
from clcuda.lang.ir.builtins.row import Builtin

BUILTINS: dict[str, Builtin] = {
    row.name: row for row in (*arithmetic.ROWS, *maths.ROWS, *concurrency.ROWS, *tensor_cores.ROWS)
}
