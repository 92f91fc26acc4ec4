import io
import signal
import sys
import threading

import pytest
import regraft

ENDLESS = {"sparsity": 0.5, "epochs": 1_000_000, "batch_size": 8, "threads": 1}


def test_progress_reaches_the_callback(model, data):
    seen = []
    regraft.evaluate(model, data, progress=lambda *report: seen.append(report))
    assert seen[-1] == ("evaluating", 64, 64, "")


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_shows_progress(model, data, monkeypatch, quiet):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    regraft.evaluate(model, data, quiet=quiet)
    assert ("evaluating" in sys.stderr.getvalue()) != quiet


def test_other_threads_run_and_ctrl_c_stops_the_work(model, data):
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        regraft.prune(model, data, **ENDLESS)


def test_a_callback_that_raises_stops_the_work(model, data):
    with pytest.raises(ZeroDivisionError):
        regraft.prune(model, data, progress=lambda *_: 1 / 0, **ENDLESS)
