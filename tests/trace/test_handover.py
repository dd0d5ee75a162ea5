"""Handing on a golden changes nothing about the program but the numbers, and those only while it runs."""

import pytest

from support.twins import noise_passes_and_bugs_fail


def test_a_history_that_reuses_one_buffer_fails(project):
    failures = noise_passes_and_bugs_fail(
        project,
        """
        import dataclasses

        @dataclasses.dataclass
        class State:
            x: object

        def read_only(buffer):
            view = buffer.view()
            view.flags.writeable = False
            return view

        # Each kind makes a buffer, fills it, and gives what the program hands on.
        KINDS = {
            "array": (X.copy, np.copyto, lambda buffer: buffer),
            "view": (X.copy, np.copyto, lambda buffer: buffer[::-2]),
            "read_only": (X.copy, np.copyto, read_only),
            "broadcast": (X.copy, np.copyto, lambda buffer: np.broadcast_to(buffer, (3, 8))),
            "borrowed": (lambda: np.frombuffer(bytearray(32), "f4"), np.copyto, lambda buffer: buffer),
            "record": (lambda: np.zeros(8, "f4,i2"), lambda to, x: np.copyto(to["f0"], x), lambda buffer: buffer),
            "in_tuple": (X.copy, np.copyto, lambda buffer: (buffer, "text")),
            "list": (list, lambda to, x: to.__init__(x), lambda buffer: buffer),
            "dict": (dict, lambda to, x: to.update(x=x[0]), lambda buffer: buffer),
            "dataclass": (lambda: State(0), lambda to, x: to.__init__(x[0]), lambda buffer: buffer),
        }

        @pytest.mark.parametrize("kind", KINDS)
        def test_it(snapshot, kind):
            make, fill, give = KINDS[kind]
            def run():
                buffer, history = make(), []
                for step in range(1, 5):
                    buffer = buffer if BUG else make()
                    fill(buffer, X * step * NOISE)
                    history.append(snapshot.tap(give(buffer), "state"))
                return history
            snapshot.trace(run)
        """,
    )
    assert all("first differs at the result" in message for message in failures.values())


def test_every_name_of_an_array_gets_the_golden(project):
    noise_passes_and_bugs_fail(
        project,
        """
        def test_chaos_in_place(snapshot):
            def run():
                grid = np.stack([X, X]) / 3
                state = grid[1]
                for _ in range(200):
                    state *= (3.8 if BUG else 3.9) * NOISE * (1 - state)
                    snapshot.tap(grid, "grid")
                return state
            snapshot.trace(run)
        """,
    )


def test_a_run_leaves_no_golden_in_its_inputs(project):
    noise_passes_and_bugs_fail(
        project,
        """
        import mmap

        @pytest.mark.parametrize("frozen", [False, True])
        def test_arrays_and_containers(snapshot, frozen):
            x = X * FACTOR
            x.flags.writeable = not frozen
            given = {"x": x, "numbers": list(x), "nested": ({"first": x[0]},)}
            before = repr(given)
            def run():
                for part in (given, x[:4], given):
                    assert snapshot.tap(part, "part") is part
                assert BUG or (x.tolist(), given["numbers"], given["nested"][0]["first"]) == (list(X), list(X), 1)
            snapshot.trace(run)
            assert repr(given) == before and (x == X * FACTOR).all() and x.flags.writeable != frozen

        def test_steps_that_overlap(snapshot):
            x = X * FACTOR
            def run():
                for step, part in enumerate([x, x[:4], x]):
                    snapshot.tap(part if BUG else part + step, "part")
            snapshot.trace(run)
            assert (x == X * FACTOR).all()

        def test_a_short_lived_array_over_lasting_memory(snapshot):
            lasting = bytearray((X * FACTOR).tobytes())
            snapshot.trace(lambda: snapshot.tap(np.frombuffer(lasting, "f4"), "x").sum())
            assert lasting == (X * FACTOR).tobytes()

        def test_what_the_program_writes_later_stays(snapshot):
            x, state = X.copy(), {}
            def run():
                x[:], state["x"], state["gone"] = X * FACTOR, (X * FACTOR)[0], (X * FACTOR)[0]
                snapshot.tap((x, state), "both")
                x[:], state["x"] = 7, 7
                del state["gone"]
            snapshot.trace(run)
            assert (x == 7).all() and state == {"x": 7}

        def test_a_read_only_file(snapshot, tmp_path):
            np.save(tmp_path / "x.npy", X * FACTOR)
            def run():
                handed = snapshot.tap(np.load(tmp_path / "x.npy", mmap_mode="r"), "x")
                assert not handed.flags.writeable and (BUG or (handed == X).all())
            snapshot.trace(run)

        def test_memory_that_is_unmapped(snapshot):
            def run():
                with mmap.mmap(-1, 32) as mapped:
                    np.frombuffer(mapped, "f4")[:] = X * FACTOR
                    snapshot.tap(np.frombuffer(mapped, "f4"), "x")
            snapshot.trace(run)
        """,
    )


@pytest.mark.parametrize("kinds", ["list(KINDS)[:-1]", pytest.param("['long_list']", marks=pytest.mark.slow)])
def test_a_tuple_of_any_class_is_handed_on(project, kinds):
    noise_passes_and_bugs_fail(
        project,
        """
        import collections, os

        class Pair(tuple):
            def __new__(cls, x, y):
                return super().__new__(cls, (x, y))

        class Fit(collections.namedtuple("Fit", "slope")):
            def __new__(cls, slope, error):
                made = super().__new__(cls, slope)
                made.error, made._cache = error, "kept"
                return made

        KINDS = {
            "own_constructor": Pair,
            "field_outside": Fit,
            "written_in_c": lambda x, y: os.terminal_size((x, y)),
            "long_list": lambda x, y: [collections.namedtuple("Point", "x y")(x, y)] * 1000,
        }

        @pytest.mark.parametrize("kind", CHOSEN)
        def test_it(snapshot, kind):
            given, golden = KINDS[kind](*(X * FACTOR)[1:3]), KINDS[kind](*X[1:3])
            def run():
                handed = snapshot.tap(given, "x")
                assert type(handed) is type(given)
                assert BUG or (handed, getattr(handed, "__dict__", 0)) == (golden, getattr(golden, "__dict__", 0))
            snapshot.trace(run)
        """.replace("CHOSEN", kinds),
    )


def test_only_numbers_that_a_converter_left_as_they_were_are_handed_on(project):
    classes = """
        import dataclasses
        from snapshot import converter

        @dataclasses.dataclass
        class State:
            x: object

        class Signal(np.ndarray):
            pass

        converter(State)(lambda state: {"x": CONVERT(state.x)})
        converter(Signal)(lambda signal: CONVERT(np.asarray(signal)))

        @pytest.mark.parametrize("convert", [WAYS])
        @pytest.mark.parametrize("wrap", [State, lambda x: x.view(Signal)], ids=["container", "array"])
        def test_it(snapshot, wrap, convert):
            globals()["CONVERT"] = convert
            def run():
                snapshot.tap(wrap(x := X * FACTOR), "x")
                assert BUG or (x == X).all()
            snapshot.trace(run)
    """
    lossless = "np.copy, np.ndarray.tolist, np.float64, lambda x: x.reshape(2, -1)"
    noise_passes_and_bugs_fail(project, classes.replace("WAYS", lossless))
    project.test("        X, FACTOR = np.arange(3.0), 1" + classes.replace("WAYS", "np.negative, np.flip, np.float32"))
    project.pytest().expect(1, "6 failed", "at x: the converter for State returns other", "converter for Signal")


def test_an_error_leaves_no_golden_either(project):
    project.test("""
        def test_it(snapshot):
            x = np.full(3, float(os.environ["X"]))
            try:
                snapshot.trace(lambda: 1 / (snapshot.tap(x, "x")[0] == float(os.environ["X"])).item())
            finally:
                print("afterwards", x)
    """)
    project.update(X=1)
    project.pytest(X=2).expect(1, "ZeroDivisionError", "afterwards [2. 2. 2.]")


def test_what_the_program_drops_is_freed(project):
    noise_passes_and_bugs_fail(
        project,
        """
        import gc, weakref

        def test_it(snapshot):
            def run():
                seen = []
                for step in range(20):
                    state = {"x": np.tile(X, 100) * FACTOR, "first": (X * FACTOR)[0]}
                    seen.append(weakref.ref(snapshot.tap(state, "state")["x"]))
                gc.collect()
                assert BUG or sum(array() is not None for array in seen) <= 3
            snapshot.trace(run)
        """,
    )


def test_steps_from_several_threads_are_refused(project):
    project.test("""
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier

        @pytest.mark.parametrize("threads", [1, 2])
        def test_it(snapshot, threads):
            def run():
                barrier = Barrier(threads)
                with ThreadPoolExecutor(threads) as pool:
                    for _ in range(2):
                        pool.submit(lambda: (barrier.wait(), snapshot.tap(np.ones(3), "x")))
            snapshot.trace(run)
    """)
    project.snapshot("update").expect(1, "test_it[2] ", "1 failed, 1 passed", "the step x ran in another thread")
