"""Reductions, scans, sorts, compaction and histograms, as kernels that run on every device."""
