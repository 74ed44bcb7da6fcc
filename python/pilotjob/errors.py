class PilotError(Exception):
    """A refusal, or a failure of pilot itself."""


class Stranded(PilotError):
    """No block is left to run the tasks, and none can come."""


class CallFailed(PilotError):
    """A call has neither returned nor raised: its interpreter crashed, or it was ended."""


class RemoteTraceback(Exception):
    """The cause of an exception that a call has raised. Its text is the traceback on the node."""
