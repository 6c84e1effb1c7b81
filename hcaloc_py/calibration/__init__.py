"""The array as it really lies, fitted to the recording itself. docs/calibration.md gives the equations."""
