"""Runs agents that extend `BaseAgent`."""

from workers.native.runner import NativeRunner

__all__ = ["NativeRunner"]
