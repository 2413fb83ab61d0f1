"""The check device: the CPU device, running kernels that look for their own faults."""
