"""Choosing a local size, given the legal ones and a way to measure them. Needs no device."""
