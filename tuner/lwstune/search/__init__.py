"""Choosing a Config, given the legal ones and a way to measure them. Needs no device."""
