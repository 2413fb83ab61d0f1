"""The GPUs of any maker, through WebGPU and the wgpu package: Vulkan, Metal and DirectX."""
