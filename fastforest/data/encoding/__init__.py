"""Encodes a table at predict as the fit encoded its own."""
