"""The graders that ship: one that reads an output's conclusion, and one that asks a model."""
