from support.values import golden, save


# The control is in this test: the marked test is an xfail.
def test_a_mismatch_is_expected_only_by_pytests_marker(project):
    project.test("""
        import unittest

        @pytest.mark.usefixtures("snapshot")
        class Case(unittest.TestCase):
            @unittest.expectedFailure
            def test_decorated(self):
                self.snapshot.check(2, name="out")

            @pytest.mark.xfail(strict=True)
            def test_marked(self):
                self.snapshot.check(2, name="out")
    """)
    path = save(project.root / "goldens", [golden(1, test=f"Case::test_{how}") for how in ("decorated", "marked")])
    project.pytest(hardware=path.stem).expect(1, "Unexpected success", "differs from its golden", "1 failed, 1 xfailed")
    assert not project.pending()
