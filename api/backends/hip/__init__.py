"""AMD's GPUs, through HIP. Memory, streams, launches and graphs are the CUDA back end's."""
