"""Launching, finding, driving and waiting for a cluster, from outside its processes.

`handle.Cluster` is the public face. It and the command line both stand on `session.Session`.
"""
