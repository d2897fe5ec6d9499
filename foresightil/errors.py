"""Failures that a user can fix. Each message names the cause and the remedy."""


class ForesightError(Exception):
    """Base of every error that the command line prints without a traceback."""


class SettingsError(ForesightError, ValueError):
    """A setting or an option is unknown or out of range."""


class SourceError(ForesightError):
    """A source cannot be read, or does not fit the workspace."""


class BrokenEpisodeError(SourceError):
    """One episode cannot be used; the rest of its source can. The message is a clause: "its video is missing"."""


class DamagedError(ForesightError):
    """Something that the pipeline stored is no longer whole."""


class WorkerError(ForesightError):
    """A process that was doing part of the work is lost. Another try may well succeed."""


class ServerLostError(ForesightError):
    """The Prefect server stopped answering in the middle of a run."""


class TrainingError(ForesightError):
    """There is too little to train on, or training diverged."""


class BundleError(ForesightError):
    """A bundle is missing, incomplete, altered or too new."""


class HubError(ForesightError):
    """The Hugging Face Hub refused, or lacks what was asked for."""


class HubUnavailableError(HubError):
    """The Hub cannot be reached, or cannot answer just now."""


class ObservationError(ForesightError, ValueError):
    """An observation does not match the robot's spec."""
