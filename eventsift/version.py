"""The version of the distribution, which pyproject.toml reads."""

__version__ = "0.2.0"
