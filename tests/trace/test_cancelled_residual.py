"""In half precision, other kernels move few elements of a block, and one of those may be a sum that cancels."""

from support.traces import failures


def test_one_cancelled_sum_passes_only_beside_noise_of_its_size(project):
    project.test("""
        @pytest.mark.parametrize("case", ["noise", "alone", "two", "large"])
        def test_it(snapshot, case):
            output = snapshot.rng.normal(size=(64, 64)).astype(np.float16)
            output[0, 0], output[9, 9], output[20, 30] = 2.0**-12, -(2.0**-12), 2.0**-8
            if "NEW" in os.environ:
                if case != "alone":
                    output[output > 2] = np.nextafter(output[output > 2], np.float16(9))
                output[(20, 30) if case == "large" else (0, 0)] = 0
                output[9, 9] *= case != "two"
            snapshot.trace(lambda: snapshot.tap(output, "block").shape)
    """)
    project.update()
    found = failures(project.pytest(NEW=1).expect(1, "3 failed, 1 passed"))
    assert set(found) == {"test_it[alone]", "test_it[two]", "test_it[large]"}


def test_zeroed_scores_beside_noisy_boxes_are_no_cancellation(project):
    project.test("""
        def test_it(snapshot):
            boxes = (snapshot.rng.uniform(0.1, 1, (100, 5)) * [1280, 1280, 1280, 1280, 0.5]).astype(np.float16)
            if "NOISE" in os.environ:
                boxes[::3, :4] = np.nextafter(boxes[::3, :4], np.float16(2000))
            boxes[:, 4] *= "BUG" not in os.environ
            snapshot.trace(lambda: snapshot.tap(boxes, "boxes").shape)
    """)
    project.update()
    project.pytest(NOISE=1).expect(0)
    project.pytest(NOISE=1, BUG=1).expect(1, "first differs at boxes")
