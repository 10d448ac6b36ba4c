"""The run folder: all that the stages share."""
