"""Accuracy and speed of each backbone, and the gains from descriptions and active learning."""
