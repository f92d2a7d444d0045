"""Showing what was measured: `landscape` for any medium, `page` for HTML."""
