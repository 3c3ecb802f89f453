"""The tool that builds the bundled background rows."""
