"""The local application: searching, labeling and retraining in one live page."""
