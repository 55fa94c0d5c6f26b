"""Saying why a certificate or a bound is missing, so that the rest of a run can go on."""

from rankwise.errors import InputError, first_line


def failure_reason(error: Exception) -> str:
    """Word an error for the user: our own refusal as it is, and any other with its type."""
    if isinstance(error, InputError):
        return str(error)
    cause = first_line(error).rstrip(".")
    return f"The computation failed on this network ({type(error).__name__}: {cause})."
