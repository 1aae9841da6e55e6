import gc
import os
import weakref
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pandas as pd
import pytest
from distributed import Client

from dlclock_helpers import stepping
from dlclock_helpers.config import QUICK
from dlclock_helpers.runs import load_run
from dlclock_helpers.sweeps import config_of, load_table, sweep

TINY = replace(QUICK, p=13, d_model=16, d_mlp=32, epochs=30, snapshots=0)
CONFIGS = [TINY, replace(TINY, lr=1e3), replace(TINY, seed=1), TINY]  # one diverges; one repeats


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DLCLOCK_CACHE", str(tmp_path))
    return tmp_path


def check(table, cache):
    assert [config_of(row) for row in table.to_dict("records")] == CONFIGS
    assert table.error.str.contains("diverged").tolist() == [False, True, False, False]
    gini = table.gini_multiplicative
    assert gini[0] == gini[3] != gini[2] and pd.isna(gini[1])
    assert sorted(load_run(path).epoch for path in cache.glob("*.safetensors")) == [0, 30, 30]


def test_a_sweep_keeps_its_failures_and_skips_what_is_finished(cache, monkeypatch):
    table = sweep(CONFIGS)
    check(table, cache)
    monkeypatch.setattr(stepping.Stepper, "__call__", None)  # any more training now fails
    assert sweep([TINY]).gini_multiplicative[0] == table.gini_multiplicative[0]


def test_on_a_process_pool(cache):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        check(sweep(CONFIGS, pool), cache)


def test_on_a_dask_cluster(cache):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, **options) as client:
        check(sweep(CONFIGS, client.get_executor()), cache)


def die_on_the_second_write():
    real, calls = os.fsync, iter(range(100))
    os.fsync = lambda descriptor: os._exit(1) if next(calls) else real(descriptor)


def test_a_worker_killed_while_writing_corrupts_nothing(cache):
    with ProcessPoolExecutor(1, get_context("spawn"), die_on_the_second_write) as pool:
        assert sweep(CONFIGS, pool).error.str.contains("BrokenProcessPool").all()
        assert sweep(CONFIGS, pool).error.str.contains("BrokenProcessPool").all()
    assert [load_run(path).epoch for path in cache.glob("*.safetensors")] == [0]
    check(sweep(CONFIGS), cache)


def test_no_run_outlives_its_row(cache):
    models = []

    def measure(run):
        gc.collect()
        models.append(weakref.ref(run.model))
        return {"alive": sum(model() is not None for model in models)}

    assert sweep([replace(TINY, seed=s) for s in range(3)], measure=measure).alive.max() == 1


def test_a_retrained_row_of_a_bundled_table_reaches_the_same_conclusion(cache):
    row = load_table("quick_primes").iloc[0]
    again = sweep([config_of(row)]).iloc[0]
    assert config_of(row) == replace(QUICK, p=59, seed=0, snapshots=0)
    assert row.mechanism and again.mechanism
    assert again.gini_multiplicative == pytest.approx(row.gini_multiplicative, abs=0.15)


def test_quick_groks_sparsely_on_19_of_20_seeds_in_the_bundled_table():
    table = load_table("quick_seeds")
    assert config_of(table.iloc[0]) == replace(QUICK, seed=0, snapshots=0)
    assert (table.error == "").all()
    assert ((table.test_accuracy >= 0.99) & table["sparse"]).mean() >= 19 / 20


def test_an_unknown_table_lists_the_bundled_ones():
    with pytest.raises(ValueError, match="quick_seeds"):
        load_table("../paper")
