"""The tight constant of a horizon whose stages share their laws."""
