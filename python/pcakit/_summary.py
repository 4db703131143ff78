"""Where stored pickles look for `Summary`."""

from ._base.summary import Summary

__all__ = ["Summary"]
