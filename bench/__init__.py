"""Measurements of mqhost beside its peers. docs/performance.md gives the method. Linux only."""
