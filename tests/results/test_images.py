"""A second process may draw a report's images, and nothing depends on whether it does."""

import functools
import os
import queue
import sys
import time

import matplotlib
import pytest

from fastmc.core.assistant import assistant
from fastmc.results.report.images import Image, drawing_aside
from tests.results.synthetic import small_results


def test_the_assistant_draws_the_same_image(tmp_path):
    plot = functools.partial(small_results(tmp_path).chart("bias", {"term": "x1"}, None).lines, "n")
    usual, image = str(Image(plot)), Image(plot)
    with matplotlib.rc_context({"axes.facecolor": "ivory"}), drawing_aside(True) as offer:
        offer(image)
        deadline = time.monotonic() + 60
        while not image.url and time.monotonic() < deadline:
            time.sleep(0.02)
        assert image.url == str(Image(plot)) != usual


def test_what_the_assistant_prints_is_no_answer():
    answers = queue.Queue()
    with assistant(lambda ask: answers.put([ask(functools.partial(print, "noise")), ask(os.getpid)])):
        printed, process = answers.get(timeout=60)
    assert printed is None
    assert process != os.getpid()


@pytest.mark.parametrize("call", [sys.exit, functools.partial(time.sleep, 600)])
def test_an_assistant_that_fails_or_is_busy_ends_quietly(call):
    steps = queue.Queue()

    def conversation(ask):
        steps.put(ask(bool))
        steps.put(ask(call))

    with assistant(conversation):
        assert steps.get(timeout=60) is False
    assert steps.empty()


def test_without_a_python_to_start_the_caller_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    image = Image(small_results(tmp_path).chart("bias", {"term": "x1"}, None).lollipop)
    with drawing_aside(True) as offer:
        offer(image)
        assert str(image).startswith("data:image/svg+xml")
