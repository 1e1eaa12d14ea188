"""Estimates the time of engines on an A100 from their SASS, and counts their bytes.

The estimate is no measurement. It serves to compare two builds of the compiler, and shares
nothing with the compiler's own cost model.
"""
