"""Common to the model file and the node table: the description of a model, its values, and atomic writing."""
