"""Showing what was measured: `candidates` and `wording` for any medium, `page` for HTML."""
