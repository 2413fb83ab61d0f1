"""The half of the ordinary kernels that is only for reporting. Do not tune against it."""
