"""The stages that the commands share, from the build to the reports. Start reading at `runs.py`."""
