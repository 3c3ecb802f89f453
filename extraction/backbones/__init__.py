"""Pretrained networks that map frames to feature maps and embeddings."""
