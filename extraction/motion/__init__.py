"""Bursts of frames → optical flow → descriptors → additive VLAD statistics. No torch."""
