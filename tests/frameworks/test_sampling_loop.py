"""A seeded sampling loop in TensorFlow, eager and compiled by XLA. See docs/seeded-text.md."""

import pytest

from snapshot import Generation, matrix

tf = pytest.importorskip("tensorflow")

LETTERS = "abcdefghijklmnopqrstuvwxyzäöüß"
WIDTH, STEPS = 16, 12


def weights_from(rng):
    shapes = (len(LETTERS), WIDTH), (WIDTH, WIDTH), (WIDTH, len(LETTERS))
    return [tf.constant(rng.uniform(-1, 1, shape), tf.float32) for shape in shapes]


def decode(weights, seed, sampled):
    """Run a small recurrent network over its own output."""
    embedding, recurrent, head = weights
    token, state = tf.zeros([1], tf.int32), tf.zeros([1, WIDTH])
    tokens, logprobs = [], []
    for step in range(STEPS):
        state = tf.tanh(tf.gather(embedding, token) + 0.4 * state @ recurrent)
        logits = state @ head
        if sampled:
            token = tf.random.stateless_categorical(logits, 1, seed=[seed, step], dtype=tf.int32)[:, 0]
        else:
            token = tf.argmax(logits, axis=1, output_type=tf.int32)
        tokens.append(token[0])
        logprobs.append(tf.nn.log_softmax(logits)[0])
    return tf.stack(tokens), tf.stack(logprobs)


def write(weights, seed, mode, sampled):
    loop = tf.function(decode, jit_compile=True) if mode == "xla" else decode
    tokens, logprobs = loop(weights, seed, sampled)
    top = tf.math.top_k(logprobs, 3)
    return Generation(
        "".join(LETTERS[token] for token in tokens),
        tokens=tokens,
        logprobs=tf.gather(logprobs, tokens, batch_dims=1),
        top_tokens=top.indices,
        top_logprobs=top.values,
        seed=seed,
        sampled=sampled,
    )


def test_greedy(snapshot):
    weights = weights_from(snapshot.rng)
    for mode in ("eager", "xla"):  # one name, so one golden
        snapshot.check(write(weights, 0, mode, sampled=False), name="text")


@matrix(mode=["eager", "xla"])  # XLA draws other numbers from the same seed, so each mode has its own golden
def test_sampled(snapshot, mode):
    weights = weights_from(snapshot.rng)
    snapshot.generate(lambda seed: write(weights, seed, mode, sampled=True), seed=42, name="text")
