"""Compiled code only: arrays in, arrays out, and no checks of their own."""
