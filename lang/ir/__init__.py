"""The typed IR: its nodes, types and built-ins, and the tools that build, walk and verify it."""
