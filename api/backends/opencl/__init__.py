"""Devices of any maker, through OpenCL and pyopencl."""
