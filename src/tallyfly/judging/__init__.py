"""How good a model is: figures with intervals, from rows or from counts that add up."""
