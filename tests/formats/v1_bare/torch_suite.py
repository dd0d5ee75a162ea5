"""The same for torch and transformers."""

import os

import torch
from transformers.modeling_outputs import BaseModelOutput

X = torch.eye(3) * float(os.environ.get("N", "1"))


def test_sparse(snapshot):
    snapshot.check({"coo": X.to_sparse(), "csr": X.bfloat16().to_sparse_csr()})


def test_state_dict(snapshot):
    layer = torch.nn.Linear(3, 3)
    layer.load_state_dict({"weight": X, "bias": X[0]})
    snapshot.check(layer.state_dict())


def test_model_output(snapshot):
    snapshot.check(BaseModelOutput(last_hidden_state=X, hidden_states=(X, X)))
