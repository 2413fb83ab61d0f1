"""The passes that make a kernel check itself as the CPU back end runs it.

Before inlining, `origins` moves the prelude's positions to its callers and `values` tests
arithmetic and shuffles. After it, when nearly every access names its array, `touches` marks the
accesses, `survey` sums them up, and `instrument` expands each into a test of shadow memory
(`races`, `unwritten`) and counts the barriers (`clock`).
"""
