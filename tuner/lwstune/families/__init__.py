"""The built-in operators as plain data: validation, config_id and geometry. Needs no device."""
