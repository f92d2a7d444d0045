"""pyopencl in the user's process: builds, live arguments, and snapshots of their contents."""
