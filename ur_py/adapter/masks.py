"""Pickles of an `Outcome` or a `Finding` may name this module, so it must stay importable."""

from ur_py.masks.rule import Finding, Outcome

__all__ = ["Finding", "Outcome"]
