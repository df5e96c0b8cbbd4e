"""Share groups (KIP-932) on the leaders of partitions, and the coordinator that stores their state.

Start with `window.py`. Membership is in `groups/share/`. Nothing here is imported until a share group exists.
"""
