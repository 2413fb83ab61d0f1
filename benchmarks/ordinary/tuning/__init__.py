"""The ordinary kernels that the compiler is tuned on."""

from benchmarks.ordinary.cases import cases_in
from benchmarks.ordinary.tuning import algebra, images, learning, particles, statistics, strings

CASES = cases_in(algebra, images, particles, statistics, strings, learning)
