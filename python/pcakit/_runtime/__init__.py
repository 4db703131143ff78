"""Threads, progress and warnings."""
