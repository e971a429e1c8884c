"""A second Python process, for work that holds the GIL and that the caller could also do by itself."""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

# Not multiprocessing, which would run the user's script again. Whatever the work prints is dropped.
_PROGRAM = """
import gc, os, pickle, sys
gc.set_threshold(100_000)
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
while True:
    pickle.dump(pickle.load(sys.stdin.buffer)(), answers)
    answers.flush()
"""

Ask = Callable[[Callable[[], Any]], Any]


def _converse(process: "subprocess.Popen[bytes]", conversation: Callable[[Ask], object]) -> None:
    questions, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

    def ask(call: Callable[[], Any]) -> Any:
        questions.write(pickle.dumps(call, pickle.HIGHEST_PROTOCOL))
        questions.flush()
        return pickle.load(answers)

    # The caller does whatever is left undone, and so meets any real error itself.
    with contextlib.suppress(Exception), process:
        pickle.dump(sys.path, questions)
        conversation(ask)
        process.kill()


@contextlib.contextmanager
def assistant(conversation: Callable[[Ask], object]) -> Iterator[None]:
    """Meanwhile, a thread runs `conversation(ask)`, in which `ask(call)` returns `call()` from that process.

    The conversation ends silently if the process fails. Leaving the context kills the process.
    """
    process = None
    if sys.executable and not getattr(sys, "frozen", False):  # else the executable is no Python
        with contextlib.suppress(OSError):
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen([sys.executable, "-P", "-c", _PROGRAM], **pipes)
    if process is None:
        yield
        return
    thread = threading.Thread(target=_converse, args=(process, conversation), name="fastmc-assistant")
    thread.start()
    try:
        yield
    finally:
        process.kill()
        thread.join()
