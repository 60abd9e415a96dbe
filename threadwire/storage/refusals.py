"""The errors that scripts' refusals stand for."""

from types import TracebackType

from threadwire.protocol import errors
from threadwire.storage.scripts import Refused


class Refusals:
    """A `with` block that turns a script's refusal into the error a client should see."""

    __slots__ = ("_names",)

    def __init__(self, **names: object) -> None:
        self._names = names

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Refused):
            raise self._explain(error) from None

    def _explain(self, refusal: Refused) -> Exception:
        name = self._names.get
        match refusal.code:
            case "no_thread":
                return errors.NoSuchThread(name("thread"))
            case "no_run":
                return errors.NoSuchRun(name("run"))
            case "no_checkpoint":
                return errors.NoSuchCheckpoint(name("checkpoint"))
            case "no_interrupt":
                return errors.NoSuchInterrupt(name("interrupt"))
            case "taken":
                return errors.Conflict(f"the thread id {name('thread')} is taken")
            case "busy":
                return errors.Conflict("a run is in progress; wait for it to end, or cancel it")
            case "queue_full":
                return errors.OverQuota("too many runs are queued on this thread", retry_after=5)
            case "gone":
                return errors.Conflict("the run made with this idempotency key has since been deleted")
        return refusal
