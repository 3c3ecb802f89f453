"""File formats: tables, scores, TRECVID files, feature matrices, path lists and directories."""

from typing import Literal

ScoreFormat = Literal["csv", "trecvid", "activitynet", "vtt"]
