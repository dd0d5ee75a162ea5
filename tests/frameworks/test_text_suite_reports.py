"""Plant bugs in the suites of seeded text, and read their reports."""

import shutil

from support.optional import require
from support.suites import copy_suite, plant

TEXT = "tests/frameworks/test_seeded_text.py"
LOOP = "tests/frameworks/test_sampling_loop.py"
LOADED = "    return model.to("
SCALE_ONE_LAYER = f"    model.transformer.h[3].mlp.c_proj.weight.data *= 1.1\n{LOADED}"
PORTABLE_KERNELS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}


def copy(project, file, *modules):
    require(*modules)
    copy_suite(project, file)


def test_other_kernels_draw_the_same_text(project):
    copy(project, TEXT, "torch", "transformers")

    project.pytest("-k", "bfloat16-sampled", OMP_NUM_THREADS=1, **PORTABLE_KERNELS).expect(0, "2 passed")


def test_a_scaled_layer_that_keeps_the_text_and_a_banned_token_that_changes_it(project):
    copy(project, TEXT, "torch", "transformers")
    ban = '    if is_t5:\n        model.generation_config.suppress_tokens = [tokenizer.encode("Bücher")[0]]\n'
    plant(project, TEXT, LOADED, f"{ban}    else:\n    {SCALE_ONE_LAYER}")

    result = project.pytest("-k", "float32-greedy and not story").expect(1, "2 failed")

    continuation, translation = result.output.split("_ test_translation[float32-greedy] _")
    assert "[0].logprobs: 4 of 4 elements (100%) are outside atol=0.001" in continuation
    assert "diverges" not in continuation
    assert "[1] (item 1): the generation diverges at token 1, after 1 shared token" in translation
    assert 'shared  "Fünf "' in translation
    assert 'golden  "Bücher."  (id 19219; margin 2.94 ' in translation
    assert "near tie" not in translation


def test_bfloat16_needs_no_wide_bound_on_the_hardware_that_recorded_it(project):
    copy(project, TEXT, "torch", "transformers")
    shutil.rmtree(project.root / "goldens")
    plant(project, TEXT, ", marks=pytest.mark.golden(atol=1.5)", "")
    selection = "-k", "continuation and bfloat16-greedy"
    project.update(*selection)
    plant(project, TEXT, LOADED, SCALE_ONE_LAYER)

    result = project.pytest(*selection).expect(1, "logprobs", "outside atol=0.1 (the default for log-probabilities)")

    assert "diverges" not in result.output


def test_a_compiled_loop_that_drifts_and_a_seed_that_stays_the_same_at_each_step(project):
    copy(project, LOOP, "tensorflow")
    plant(project, LOOP, "seed=[seed, step]", "seed=[seed, 0]")
    plant(project, LOOP, "logits = state @ head", "logits = state @ head * (1 if tf.executing_eagerly() else 1.01)")

    result = project.pytest("-k", "greedy or eager").expect(1, "2 failed")

    result.expect(1, "does not match the first value of that name", "logprobs: 12 of 12 elements")
    result.expect(1, "the sampled generation diverges at token ")
    # Two modes that disagree cannot be accepted.
    assert [value.golden.key.test for value in project.pending()] == ["test_sampled[eager]"]
