"""Errors that are the user's to mend. The command line prints their text and no traceback."""


class ElastiqError(Exception):
    """Its message names the cause and the mend."""


class InputError(ElastiqError, ValueError):
    """A file, argument or value that cannot be used."""
