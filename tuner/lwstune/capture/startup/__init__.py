"""Put on PYTHONPATH for its sitecustomize module."""
