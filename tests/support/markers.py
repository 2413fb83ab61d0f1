"""What the `-m` option of this run asks for."""

import re


def wants_real_gpu(config):
    return bool(re.search(r"(?<!not )\bgpu\b", config.getoption("markexpr")))
