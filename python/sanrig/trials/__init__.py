"""`--fail-allocations`: each allocation site of the project fails once. Start reading at `stage.py`."""
