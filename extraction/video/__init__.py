"""Decode a video file into preprocessed frames, in the calling process."""
