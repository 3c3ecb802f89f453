"""Label readers, event descriptions, and matching labels to videos."""
