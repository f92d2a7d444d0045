"""Read-only lookup, and the rule that says which row is served. Loads neither numpy, pyopencl nor sqlite-utils."""

from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings, open_tunings

__all__ = ["Hit", "Tunings", "open_tunings"]
