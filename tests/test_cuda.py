from dataclasses import replace

import numpy as np
import pytest
import torch

from dlclock_helpers.analysis import compare_bases
from dlclock_helpers.config import PAPER, POWER, QUICK
from dlclock_helpers.interventions import score, set_embedding
from dlclock_helpers.model import activations
from dlclock_helpers.training import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("config", [PAPER, replace(PAPER, p=41, n_layers=2), QUICK, POWER])
def test_cuda_follows_the_cpu(config):
    config = replace(config, epochs=10, eval_every=1)
    cuda, cpu = train(config), train(config, device="cpu")
    assert cuda.versions["device"] == "cuda"
    np.testing.assert_allclose(
        cuda.history.train_loss, cpu.history.train_loss, rtol=1e-2 if config.muon_lr else 1e-3
    )


def test_cuda_resumes_to_the_same_weights(tmp_path):
    def interrupt(history):
        if len(history) == 3:
            raise KeyboardInterrupt

    config, path = replace(QUICK, epochs=60), tmp_path / "run.safetensors"
    with pytest.raises(KeyboardInterrupt):
        train(config, checkpoint=path, watch=interrupt)
    assert train(config, checkpoint=path).model.W_E.equal(train(config).model.W_E)


def test_helpers_follow_a_model_onto_cuda(run):
    model = run.model_at(run.epoch).to("cuda")
    assert compare_bases(model.W_E[:41], 41).equals(compare_bases(run.model.W_E[:41], 41))
    np.testing.assert_allclose(activations(model), activations(run.model), atol=1e-4)
    assert (
        score(model, run.test_tokens, run.test_labels, set_embedding(model.W_E))["accuracy"] > 0.99
    )
