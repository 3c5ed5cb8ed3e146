"""How good a model is: reports, the textbook measures, and the out-of-bag curve."""
