"""The explorer, measured on the apps of `examples/buggy_apps`, given only their plain tests.

An exploration mostly waits, so `--jobs` of them run at once; only `explore-cost` runs alone. Where the times
count, in `explore-bugs` and `explore-chaos`, give no more jobs than there are cores.
"""
