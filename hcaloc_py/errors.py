class HcalocError(Exception):
    """A fault that the user can mend. Its text names the file, the cause and the mend."""
