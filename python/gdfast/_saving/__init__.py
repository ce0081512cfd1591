"""The model file. docs/saving.md lists its fields, which every later release must go on reading."""

from gdfast._saving.reading import load

__all__ = ["load"]
