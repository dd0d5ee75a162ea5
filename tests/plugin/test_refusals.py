"""A check that was refused, or whose verdict cannot reach its test, fails that test."""

import os
import re

import pytest

CAUGHT = {
    "snapshot.check(object())": "object",
    "snapshot.check(1, rtoll=1)": "'rtoll'",
    "snapshot(1)": "takes only options",
    "1 != snapshot": "has no meaning",
    "snapshot.call(1)": "snapshot.call(lambda",
    "snapshot.generate(str, seed=-1)": "seed must be",
    "snapshot.tap(np.ones(2), 'state')": "only inside",
    "snapshot.trace(1)": "snapshot.trace(lambda",
    "snapshot.trace(lambda: snapshot.tap(object(), 'state'))": "object",
}


def failures(result):
    """The text of each failure and error, by its test."""
    parts = re.split(r"^_+ (?:ERROR at teardown of )?(test_\S+) _+$", result.output, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_a_refusal_that_is_caught_fails_its_test_and_nothing_is_recorded(project):
    body = "    snapshot.check(0)\n    with suppress(Exception):\n        "
    tests = [f"def test_{number}(snapshot):\n{body}{code}\n" for number, code in enumerate(CAUGHT)]
    project.test("from contextlib import suppress\n" + "".join(tests))
    found = failures(project.snapshot("update").expect(1, f"{len(CAUGHT)} failed"))
    for number, words in enumerate(CAUGHT.values()):
        assert found[f"test_{number}"].count("a check was refused") == 1
        assert words in found[f"test_{number}"]
    assert project.files() == {}


def test_another_error_that_is_caught_fails_nothing(project):
    project.test("""
        from contextlib import suppress

        def test_it(snapshot):
            snapshot.check(0)
            with suppress(Exception):
                snapshot.call(lambda: 1 / 0)
    """)
    project.update().expect(0, "1 added")


def test_a_refusal_that_ends_its_test_is_shown_once(project):
    project.test("def test_it(snapshot): snapshot.check(1, rtoll=1)")
    assert project.pytest("-rN").expect(1).output.count("unknown option") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_tasks_skips_and_child_processes(project):
    project.test("""
        import asyncio, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from contextlib import suppress

        def test_task(snapshot):
            async def check():
                snapshot.check(object())
            async def main():
                await asyncio.wait([asyncio.create_task(check())])
            asyncio.run(main())

        def test_skip(snapshot):
            with suppress(Exception):
                snapshot.check(object())
            pytest.skip()

        def test_fork(snapshot):
            child = multiprocessing.get_context("fork").Process(target=snapshot.check, args=[1])
            child.start()
            child.join()

        def test_pool(snapshot):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                pool.submit(snapshot.check, 1).exception()

        def test_innocent(snapshot):
            child = multiprocessing.get_context("fork").Process(target=int)
            child.start()
            child.join()
    """)
    found = failures(project.pytest("--show-capture=no", "-Wignore").expect(1, "4 failed, 1 passed"))
    assert all("a check was refused" in text for text in found.values())
    assert "child process" in found["test_fork"] and "child process" in found["test_pool"]


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_a_thread_that_outlives_its_test_fails_that_test(project, workers):
    project.plugins = ["xdist"]
    project.test("""
        import contextlib, threading, time, types
        from concurrent.futures import ThreadPoolExecutor

        POOL, NEXT, late = ThreadPoolExecutor(), threading.Event(), []

        def test_early(snapshot):
            snapshot.check(1)
            late.append(POOL.submit(lambda: NEXT.wait() and snapshot.check(2)))

        def test_innocent(snapshot):
            snapshot.check(1)
            NEXT.set()
            late[0].exception()

        def test_last(snapshot):
            # The thread checks only once the end of the run waits for it, and that wait has no deadline here.
            from snapshot.plugin import refusals
            waits = threading.Event()
            refusals.time = types.SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: waits.set() or time.sleep(0))
            def check_late():
                waits.wait(600)
                with contextlib.suppress(Exception):
                    snapshot.check(3)
            threading.Thread(target=check_late).start()
    """)
    result = project.snapshot("update", "-Wignore", *workers).expect(1, "2 errors")
    assert {test: "has ended" in text for test, text in failures(result).items()} == {
        "test_early": True,
        "test_last": True,
    }
    assert [golden["test"] for golden in project.listed()] == ["test_innocent"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs signals")
def test_sigterm_ends_an_update_as_ctrl_c_does(project, tmp_path):
    project.test("""
        import multiprocessing, signal

        def test_a_child_still_dies_of_it(snapshot):
            child = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=[signal.SIGTERM])
            child.start()
            child.join()
            assert child.exitcode == -signal.SIGTERM
            snapshot.check(1)

        def test_stopped(snapshot):
            snapshot.check(2)
            signal.raise_signal(signal.SIGTERM)
    """)
    (scratch := tmp_path / "scratch").mkdir()
    project.pytest("--goldens-update", TMPDIR=scratch).expect(2, "interrupted, so nothing is accepted: 1 value pending")
    assert len(project.pending()) == 1
    assert project.files() == {}
    assert not list(scratch.iterdir())
