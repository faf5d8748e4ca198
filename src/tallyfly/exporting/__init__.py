"""A model as one C header. All its numbers come from the model's own scorer and circuits."""
