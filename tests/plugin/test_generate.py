def test_every_global_generator_is_seeded_and_restored(project):
    project.test("""
        import random

        def draw(seed):
            return f"{seed} {random.random()} {np.random.rand()}"

        def test_seeded(snapshot):
            random.seed(1), np.random.seed(1)
            text = snapshot.generate(draw, seed=42)
            assert text == f"42 {random.Random(42).random()} {np.random.RandomState(42).rand()}"
            assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())

        def test_restored_after_an_error(snapshot):
            random.seed(1)
            with pytest.raises(ZeroDivisionError):
                snapshot.generate(lambda seed: random.random() / 0)
            assert random.random() == random.Random(1).random()

        def test_large_seed(snapshot):
            snapshot.generate(draw, seed=2**63 - 1)
    """)
    project.update()
    project.pytest().expect(0, "3 passed")


def test_a_bad_seed_or_function_is_refused(project):
    project.test("""
        @pytest.mark.parametrize("seed", [-1, 2**63, 1.5, True, None])
        def test_bad_seed(snapshot, seed):
            snapshot.generate(str, seed=seed)

        def test_no_function(snapshot):
            snapshot.generate("text")
    """)
    result = project.pytest("-rN").expect(1, "6 failed", "give a function, not a str")
    assert result.output.count("seed must be a whole number") == 5


def test_the_function_runs_again_only_before_recording(project):
    project.test("""
        def test_calls(snapshot):
            seeds = []
            snapshot.generate(lambda seed: seeds.append(seed) or "text", seed=7)
            print("called with", seeds)
    """)
    project.update("-s").expect(0, "called with [7, 7]")
    project.pytest("-s").expect(0, "called with [7]")


def test_what_the_seed_does_not_reproduce_is_not_recorded(project):
    project.test("""
        from snapshot import Generation

        def test_unseeded(snapshot):
            snapshot.generate(lambda seed: str(np.random.default_rng().random()))

        def test_one_list_filled_again(snapshot):
            texts = [""]

            def fill(seed):
                texts[0] += "more"
                return texts

            snapshot.generate(fill)

        def test_flips_at_a_tie(snapshot):
            orders = [[1, 2], [2, 1]]

            def flip(seed):
                top = orders.pop()
                return Generation(str(top[0]), tokens=top[:1], top_tokens=[top], top_logprobs=[[-1.0, -1.0]])

            snapshot.generate(flip, near_tie=0.05)
    """)
    result = project.snapshot("update").expect(1, "3 failed", "a second call with the same seed gave another result")
    assert project.files() == {}
    assert not project.pending(), result.output


def test_a_near_tie_fails_by_name_and_passes_when_allowed(project):
    project.test("""
        from snapshot import Generation

        def test_story(snapshot):
            top = [4, 3] if "FLIP" in os.environ else [3, 4]
            story = Generation(
                "The cat " + {3: "sat", 4: "ran"}[top[0]],
                tokens=[1, top[0]],
                logprobs=[-0.1, -0.7],
                top_tokens=[[1, 2], top],
                top_logprobs=[[-0.1, -3.0], [-0.7, -0.71]],
            )
            snapshot.generate(lambda seed: story, near_tie=0.05 if "ALLOW" in os.environ else None)
    """)
    project.update()
    project.pytest(FLIP=1).expect(1, "diverges at token 1", '"The cat "', "margin 0.01 ", "a near tie")
    project.pytest(FLIP=1, ALLOW=1).expect(0, "1 passed")


def test_a_check_in_the_second_run_must_agree_with_the_result_of_its_name(project):
    project.test("""
        def test_it(snapshot):
            runs = []

            def fn(seed):
                if runs:
                    snapshot.check(float(os.environ["INNER"]), name="out")
                runs.append(seed)
                return 1.0

            snapshot.generate(fn, name="out")
    """)
    project.snapshot("update", INNER=5).expect(1, "nothing is recorded")
    assert project.listed() == []
    project.update(INNER=1)
    assert len(project.listed()) == 1
