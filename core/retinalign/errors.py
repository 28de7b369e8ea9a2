"""The errors that a user can cause. Each message is one sentence, fit to show as it is."""

NO_MEMORY = "There is not enough free memory for that: close other programs, or use smaller images."


class RetinalignError(Exception):
    """The base of every error that a user can cause."""


class Withheld(UserWarning):
    """Something was left out of an export, because it may name a patient."""


class Incomplete(UserWarning):
    """An image opened, but some of its OCT scans did not."""


class InputError(RetinalignError, ValueError):
    """A file or an array cannot be used."""


class SeveralFramesError(InputError):
    """A file holds several frames and none was chosen."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


class ChangedError(InputError):
    """A file opens, but is not the one that a project was made with."""


class UncheckedError(InputError):
    """An image may show text that was not found, so a person must look before a picture of it is written."""


class SettingsError(RetinalignError, ValueError):
    """A setting is unknown, out of range, or at odds with another."""


class FitError(RetinalignError, ValueError):
    """The points do not determine the transform."""


class OutputError(RetinalignError):
    """A file could not be written. Whatever was there before is unchanged."""


class TakenError(OutputError):
    """A file of that name exists, and replacing it was not asked for."""


class ConflictError(OutputError):
    """Something else changed the file since it was read."""
