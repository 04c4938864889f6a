"""The error that a user can put right."""


class TcjaxError(Exception):
    """A mistake in the user's files, settings or command. Its message names the remedy."""
