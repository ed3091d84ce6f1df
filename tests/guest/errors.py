"""The two ways in which the harness fails. A script's own failure is a Result, not an error."""


class GuestUnavailable(Exception):
    """This host cannot provide the guest. The message says why."""


class GuestError(Exception):
    """A build failed, or a guest did not get to the end of its script."""
