"""`snapshot.call`: the golden is the value, or the error."""

SOURCE = """
    def kernel(was, now):
        outcome = now if "CHANGED" in os.environ else was
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    CASES = {
        "value_stays": ([1.0, 2.0], [1.0, 2.25]),
        "error_stays": (KeyError(f"{object()} is odd"), KeyError("<object object at 0x1F> is odd")),
        "now_raises": ([1.0], ValueError("no kernel")),
        "now_works": (ValueError("no bool"), [1.0]),
        "other_message": (ValueError("no int8"), ValueError("no int4")),
        "other_type": (ValueError("no"), KeyError("no")),
        "now_returns_its_words": (ValueError("no"), {"type": "ValueError", "message": "no"}),
        "now_unexpected": (ValueError("no"), ZeroDivisionError("crashed")),
    }

    @pytest.mark.parametrize("case", CASES)
    def test_a(snapshot, case):
        result = snapshot.call(lambda: kernel(*CASES[case]), raises=(ValueError, LookupError), atol=0.5)
        assert result is CASES[case]["CHANGED" in os.environ]
"""


def test_a_change_between_values_and_errors_fails(project):
    project.test(SOURCE)
    project.update().expect(0, "8 passed")

    result = project.pytest("-rp", CHANGED=1).expect(1, "6 failed, 2 passed")

    result.expect(1, "PASSED test_it.py::test_a[value_stays]", "PASSED test_it.py::test_a[error_stays]")
    result.expect(1, 'the actual raised ValueError: "no kernel"', 'the golden raised ValueError: "no bool"')
    result.expect(1, "no int8", "no int4", "KeyError", "ZeroDivisionError: crashed")
    assert {value.golden.key.test[7:-1] for value in project.pending()} == {
        "now_raises",
        "now_works",
        "other_message",
        "other_type",
        "now_returns_its_words",
    }


def test_only_an_error_that_was_asked_for_is_recorded(project):
    project.test("""
        def test_not_asked_for(snapshot):
            snapshot.call(lambda: 1 / 0)

        def test_our_own_error(snapshot):
            snapshot.call(lambda: snapshot.check(1, rtoll=1), raises=Exception)

        def test_unstorable_result(snapshot):
            snapshot.call(object, raises=TypeError)

        def test_skip(snapshot):
            snapshot.call(lambda: pytest.skip("no driver"), raises=Exception)

        def test_no_function(snapshot):
            snapshot.call(np.ones(3))

        def test_no_class(snapshot):
            snapshot.call(lambda: 1, raises="RuntimeError")

        def test_options_come_first(snapshot):
            snapshot.call(lambda: 1 / 0, raises=Exception, upls=1)
    """)

    result = project.snapshot("update").expect(1, "6 failed, 1 skipped", "ZeroDivisionError")

    result.expect(1, "did you mean 'rtol'?", "give a function", "raises must be an exception", "did you mean 'ulps'?")
    assert project.files() == {}
