"""A versioned Lance table of checksummed vectors that survives crashes and power cuts."""
