"""What the CPU back end finds out about inlined code. Nothing here changes the code."""
