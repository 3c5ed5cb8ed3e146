"""What the model file and the node table share: the description of a model, its values, and safe writing."""
