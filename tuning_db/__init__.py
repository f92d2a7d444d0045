"""Bundled suites, reference tunings and the baseline of the built-in kernels."""
