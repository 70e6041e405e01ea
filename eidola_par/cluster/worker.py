"""The program of a rank that the launcher started."""

import gc
import os
import pickle
import sys
import threading
from pathlib import Path

from eidola_par.engine.launch import launched_rank
from eidola_par.errors import InputError


def _listen(stop: threading.Event) -> None:
    """The launcher sends a byte to ask for a stop. A second one, or its death, ends the job."""
    if os.read(0, 1):
        stop.set()
        os.read(0, 1)
    os._exit(1)


def main() -> None:
    gc.set_threshold(200_000)
    request, stop = Path(sys.argv[1]), threading.Event()
    if launched_rank() == 0:
        threading.Thread(target=_listen, args=(stop,), daemon=True).start()
    try:
        outcome = pickle.loads(request.read_bytes()).run_here(stop)
    except InputError as error:
        outcome = error
    if launched_rank() == 0:
        request.with_name("outcome").write_bytes(pickle.dumps(outcome))
    gc.freeze()


if __name__ == "__main__":
    main()
