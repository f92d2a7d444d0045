"""Writing the database, and the formats in which tunings travel."""
