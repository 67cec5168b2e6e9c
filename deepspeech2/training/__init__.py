"""One training loop; a strategy owns synchronisation."""
