"""`metrics=` and `optimizer=`: they do what a plain loop would, and are never confused."""

import importlib
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dlclock_helpers.config import QUICK
from dlclock_helpers.model import build_model
from dlclock_helpers.runs import cached_run, load_run
from dlclock_helpers.training import prepare, train, train_many
from dlclock_helpers.training.fingerprint import fingerprint

TINY = replace(QUICK, p=13, d_model=16, d_mlp=32, epochs=30, snapshots=2)
MANUAL = (Path(__file__).parents[1] / "docs/training.md").read_text(encoding="utf-8")
GROKFAST = next(x for x in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "Grokfast" in x)


def defined(code, name="f"):
    """What a notebook's cell would define."""
    scope = {"__name__": "__main__", "torch": torch, "np": np, "partial": partial}
    exec(code, scope)
    return scope[name]


def grokfast():
    return defined(GROKFAST.split("\nrun = ")[0], "Grokfast")


def plain_loop(config, make_optimizer, before_step=lambda weights: None):
    model, (tokens, labels, *_) = build_model(config), prepare(config)[1]
    weights = [w for w in model.parameters() if w.requires_grad]
    optimizer = make_optimizer(weights)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda epoch: config.learning_rate(epoch) / config.lr
    )

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens)[:, -1], labels)
        loss.backward()
        before_step(weights)
        return loss

    for _ in range(config.epochs):
        optimizer.step(closure)
        schedule.step()
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
        lambda weights: torch.optim.Muon([w for w in weights if w.ndim == 2], lr=1e-3),
        lambda weights: torch.optim.LBFGS(weights, lr=0.01, max_iter=2),
    ],
)
def test_any_torch_optimiser_follows_a_plain_loop(make):
    config = replace(TINY, epochs=8, warmup_epochs=3)
    ours, theirs = train(config, optimizer=make).model.W_E, plain_loop(config, make).W_E
    assert (ours - theirs).norm() < 0.02 * (build_model(config).W_E - theirs).norm()


def test_the_manuals_grokfast_is_the_published_filter():
    averages = {}

    def amplify(weights):  # Lee et al. 2024: μ ← αμ + (1 − α)g, then g ← g + λμ
        for i, w in enumerate(weights):
            averages[i] = 0.98 * averages.get(i, w.grad) + 0.02 * w.grad
            w.grad += 2 * averages[i]

    options = {"lr": 1e-3, "weight_decay": 1}
    adamw = partial(torch.optim.AdamW, **options)
    ours = train(TINY, optimizer=partial(grokfast(), **options)).model.W_E
    filtered, unfiltered = plain_loop(TINY, adamw, amplify).W_E, plain_loop(TINY, adamw).W_E
    assert (ours - filtered).norm() < 0.05 * (unfiltered - filtered).norm()


def test_a_readers_optimiser_and_metrics_resume_exactly(tmp_path):
    def stop(history):
        if len(history) == 3:
            raise KeyboardInterrupt

    options = {
        "optimizer": partial(grokfast(), lr=1e-2),
        "metrics": lambda model: {"size": model.W_E.norm()},
    }
    with pytest.raises(KeyboardInterrupt):
        cached_run(TINY, folder=tmp_path, watch=stop, **options)
    seen = []
    resumed = cached_run(TINY, folder=tmp_path, watch=seen.append, **options)
    unbroken = train(TINY, **options)
    assert len(seen[0]) == 3 and resumed.history.equals(unbroken.history)
    assert resumed.model.W_E.equal(unbroken.model.W_E) and "your optimiser" in repr(resumed)


def test_metrics_see_each_epochs_model_and_cannot_change_the_run(tmp_path):
    def metrics(model):
        size = model.W_E.norm().item()
        model.W_E.data.zero_()
        return {"size": size}

    (run,), plain = train_many([TINY], metrics=metrics, folder=tmp_path), train(TINY)
    assert run.history.drop(columns="size").equals(plain.history)
    sizes = [build_model(TINY).W_E.norm().item(), plain.model.W_E.norm().item()]
    assert run.history["size"].iloc[[0, -1]].tolist() == sizes
    assert load_run(next(tmp_path.glob("*.safetensors"))).history.equals(run.history)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": lambda model: 1.0}, "dict of names"),
        ({"metrics": lambda model: {"test_loss": 1}}, "name other than"),
        ({"metrics": lambda model: {"W_E": model.W_E}}, "one number"),
        ({"optimizer": "sgd"}, "takes a function"),
        ({"optimizer": lambda weights: None}, "must make a torch optimiser"),
    ],
)
def test_a_bad_function_names_its_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        train(TINY, **options)


def test_no_file_serves_another_function(tmp_path):
    def sgd(lr):
        return lambda weights: torch.optim.SGD(weights, lr=lr)

    choices = [{}, {"optimizer": sgd(0.1)}, {"optimizer": sgd(0.2)}, {"metrics": lambda m: {}}]
    for options in [*choices, {"optimizer": sgd(0.1)}]:
        cached_run(TINY, folder=tmp_path, **options)
    assert len(list(tmp_path.glob("*.safetensors"))) == 4
    train(TINY, optimizer=sgd(0.1)).save(tmp_path / "mine")
    for options in choices[::2]:
        with pytest.raises(ValueError, match="optimizer function differs"):
            train(TINY, checkpoint=tmp_path / "mine", **options)


EDITS = [
    "f = lambda x: x + N",
    "rate = N\nf = lambda x: x + rate",
    "def f(x, rate=N): return x + rate",
    "def g(x): return x + N\ndef f(x): return [g(y) + f(y) for y in x]",
    "settings = {'rates': {N, 'a', 'b'}}\nf = lambda x: settings",
    "probe = torch.ones(5000).bfloat16(); probe[2500] = N + 1\nf = lambda x: x @ probe",
    "probe = np.ones(5000); probe[2500] = N + 1\nf = lambda x: x @ probe",
    "f = partial(torch.optim.SGD, lr=N)",
    "f = [torch.optim.SGD, torch.optim.Adam][N - 1]",
    "g = [torch.sin, torch.cos][N - 1]\nf = lambda x: g(x)",
    "f = lambda x: x.sum() if 1 else 0\nif N == 2: f = lambda x: x.max() if 1 else 0",
    "class f(torch.optim.SGD):\n  @torch.no_grad()\n  def step(self): super().step(); return N",
    "class A:\n  def __call__(self, x): return self.rate\nf = A(); f.rate = N",
    "class A:\n  @staticmethod\n  def g(): return N\n  def h(self): return self.g()\nf = A().h",
    "import functools\n@functools.cache\ndef f(x): return N",
    "def f(x): return f.rate\nf.rate = N",
    "import types\nclass A: pass\nf = A(); f.g = types.MethodType(lambda self: N, f)",
    "import abc\nclass f(abc.ABC):\n  def g(self): return N",
    "import functools\nclass f:\n  @functools.cached_property\n  def g(self): return N",
    "class A: pass\nf = A(); f.peers = {f}; f.rate = N",
    "class A(dict): __getattr__ = dict.__getitem__\nc = A(rate=N)\nf = lambda x: c.rate",
    "def g():\n  return lambda x: later + N\n  later = 0\nf = g()",
    "probe = (N * torch.eye(3)).to_sparse()\nf = lambda x: probe",
    "probe = (N * 1j * torch.ones(3)).conj()\nf = lambda x: probe",
    "probe = (N * torch.eye(3))[:1, 0]\nf = lambda x: probe",
]


@pytest.mark.parametrize("code", EDITS)
def test_an_edit_changes_the_fingerprint_and_running_the_cell_again_does_not(code):
    one, again, two = (
        fingerprint(defined(blank + code.replace("N", n)))
        for blank, n in [("", "1"), ("\n\n", "1"), ("", "2")]
    )
    assert one == again != two


@pytest.mark.parametrize(
    "code",
    [
        "import my_metrics\nf = lambda m: my_metrics.g(m)",
        "def f(m):\n  import my_metrics\n  return my_metrics.g(m)",
        "def f(m):\n  from my_metrics import g\n  import not_installed\n  return g(m)",
    ],
)
def test_an_edit_to_the_readers_own_module_changes_the_fingerprint(tmp_path, monkeypatch, code):
    monkeypatch.syspath_prepend(tmp_path)
    prints = set()
    for text in ("1", "20"):
        (tmp_path / "my_metrics.py").write_text(f"def g(model): return {text}")
        sys.modules.pop("my_metrics", None)
        importlib.invalidate_caches()
        prints.add(fingerprint(defined(code)))
    assert len(prints) == 2


def test_a_package_that_imports_late_has_one_fingerprint(tmp_path, monkeypatch):
    (package := tmp_path / "my_package").mkdir()
    (package / "__init__.py").write_text("def g(model):\n  from . import late\n  return late.rate")
    (package / "late.py").write_text("rate = 1")
    monkeypatch.syspath_prepend(tmp_path)
    f = defined("import my_package\nf = lambda m: my_package.g(m)")
    before = fingerprint(f)
    assert f(None) == 1 and fingerprint(f) == before
    sys.modules["my_package.late"].rate = 2
    assert fingerprint(f) != before


def test_a_library_installed_elsewhere_is_not_searched_but_its_neighbour_is(tmp_path, monkeypatch):
    (tmp_path / "shared_library.py").write_text("def g(model):\n  import only_for_windows")
    (tmp_path / "only_for_windows.py").write_text("assert False")
    (tmp_path / "my_neighbour.py").write_text("rate = 1")
    (info := tmp_path / "shared_library-1.dist-info").mkdir()
    (info / "RECORD").write_text("shared_library.py,sha256=x,9\nonly_for_windows.py,,\n")
    (broken := tmp_path / "broken-1.dist-info").mkdir()
    (broken / "RECORD").write_bytes(b"caf\xe9.py,,")
    monkeypatch.syspath_prepend(tmp_path)
    f = defined("import shared_library as s, my_neighbour as n\nf = lambda m: s.g(m) * n.rate")
    before = fingerprint(f)
    sys.modules["my_neighbour"].rate = 2
    assert fingerprint(f) != before


def test_using_an_optimiser_class_leaves_its_fingerprint_alone():
    code = "class f(torch.optim.Rprop):\n  def __init__(self, w): super().__init__(w, lr=0.1)"
    before = fingerprint(make := defined(code))
    make([torch.zeros(1)])
    assert fingerprint(make) == before


def test_a_function_may_read_what_cannot_be_copied(tmp_path):
    np.savez(tmp_path / "probe.npz", rate=3)
    with np.load(tmp_path / "probe.npz") as probe:
        run = train(replace(TINY, epochs=1), metrics=lambda model: {"rate": probe["rate"]})
    assert run.history.rate.tolist() == [3, 3]


def test_a_fingerprint_survives_a_restart():
    module = Path(importlib.import_module(fingerprint.__module__).__file__)
    code = f"""
import runpy, torch, numpy as np
from functools import partial
fingerprint = runpy.run_path({str(module)!r})["fingerprint"]
for code in {EDITS!r}:
    exec(code.replace("N", "1"))
    print(fingerprint(f))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == [fingerprint(defined(x.replace("N", "1"))) for x in EDITS]
