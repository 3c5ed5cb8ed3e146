"""Totally random trees, which have no target: those of isolation forests and of embeddings."""
