"""The errors that kscan raises on purpose."""


class KscanError(Exception):
    """kscan could not do what was asked. The message names the cause."""


class LimitExceeded(KscanError):
    """One file passed a stated limit, and is skipped."""
