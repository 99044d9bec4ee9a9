"""The errors that a user's input can cause."""


class MroiError(ValueError):
    """A problem that the user can mend. The message is one line: the cause, then the cure."""


class UnreadableImageError(MroiError):
    """An image file that cannot be opened or decoded."""
