"""Turns columns into the ranks that trees grow on."""
