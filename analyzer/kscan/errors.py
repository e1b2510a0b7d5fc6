"""The errors that kscan raises on purpose."""


class KscanError(Exception):
    """kscan could not do what was asked. The message names the cause."""


class LimitExceeded(KscanError):
    """One file passed a stated limit, and is skipped."""


# Why a file was skipped, when it is the machine's fault and not the file's. The scan has then failed.
OUT_OF_MEMORY = "kscan ran out of memory"
WORKER_DIED = "its worker process died, as it does when the system runs out of memory"
