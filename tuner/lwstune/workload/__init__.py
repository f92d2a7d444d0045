"""The data: a problem, its arguments and types, its key, a Config, and the rules for sizes."""
