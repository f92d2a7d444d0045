"""`python -m lwstune`."""

from lwstune.cli import main

main()
