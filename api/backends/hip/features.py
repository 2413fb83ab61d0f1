"""What every AMD GPU offers a kernel."""

from clcuda.api.devices.interface import Feature

# A stack that overflows can overwrite another wavefront's, with no error; hence no recursion.
# HIP does not promise that a block which has started keeps running.
FEATURES = frozenset(Feature) - {Feature.RECURSION, Feature.FORWARD_PROGRESS}
