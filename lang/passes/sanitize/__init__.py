"""The passes that make a kernel look for its own races and other hidden faults as it runs.

Before inlining, `attribution` moves the prelude's positions to its callers and `values` tests
arithmetic and shuffles. After it, when nearly every access names its array, `accesses` marks them,
`summary` sums them up, and `instrument` expands each into a test of shadow memory (`races`,
`unwritten`) and counts the barriers (`clock`).

The result relies on a back end whose lanes run in step, and whose blocks run one at a time.
"""
