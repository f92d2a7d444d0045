"""Read-only lookup, and the rule that says which row is served. Loads neither numpy, pyopencl nor sqlite-utils."""
