import os

from snapshot.runs.observe import observed


def test_every_value_is_observed_and_the_project_left_alone(project, monkeypatch):
    project.test("""
        def test_it(snapshot):
            snapshot.check(float(os.environ.get("NUMBER", 1)), name="moves", atol=0.5)
            snapshot.check("text", name="stays")

        def test_other(snapshot):
            snapshot.check(1)
            assert "NUMBER" not in os.environ, "broken on purpose"
    """)
    project.update()
    before = project.files()
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(os, "environ", project.environment())
    with observed(["-q"], {"NUMBER": "7"}) as run:
        moves, stays = run.values
        assert moves.golden.value.leaves[0].array() == 7
        assert (moves.node, moves.golden.options) == ("test_it.py::test_it", ({"atol": 0.5},))
        assert stays.golden.value.digest == stays.replaces
        assert run.code == 1
        assert "broken on purpose" in run.tail()
        assert "1 failed, 1 passed" in run.tail(1)
    assert project.files() == before
    assert not project.pending()
