"""The HTML report: it previews the best results, and collects annotations."""
