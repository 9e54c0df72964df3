"""Pickles of a `Visibility` may name this module, so it must stay importable."""

from ur_py.masks.exposure import Visibility

__all__ = ["Visibility"]
