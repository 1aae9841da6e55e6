"""Our trainer beside a plain HookedTransformer loop, in float32. Run it on an idle machine."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import pandas as pd
import torch

from dlclock_helpers.config import PAPER, QUICK, Config
from dlclock_helpers.folded import matmul
from dlclock_helpers.model import build_model
from dlclock_helpers.record import GROKKED
from dlclock_helpers.runs import load_run
from dlclock_helpers.training import prepare, train


def seconds(work: Callable[[], object], repeats: int, device: str) -> float:
    """The median time of a call, after two to warm up."""
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[2:])


def plain_loop(config: Config, device: str) -> tuple[float, float]:
    """Seconds per epoch of the paper's loop, which also scores the test set, and of its step."""
    model = build_model(config).to(device, print_details=False)
    tokens, labels, test_tokens, test_labels = (x.to(device) for x in prepare(config)[1])
    optimizer = torch.optim.AdamW(model.parameters(), config.lr, config.betas, weight_decay=1)

    def step() -> None:
        torch.nn.functional.cross_entropy(model(tokens)[:, -1], labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    def epoch() -> None:
        step()
        with torch.inference_mode():
            torch.nn.functional.cross_entropy(model(test_tokens)[:, -1], test_labels).item()

    repeats = 7 if device == "cpu" else 50
    return seconds(epoch, repeats, device), seconds(step, repeats, device)


def timed_history(config: Config, device: str) -> pd.DataFrame:
    """A run's history through `train`, with the seconds from the call to each row."""
    start, times = time.perf_counter(), []
    run = train(
        config,
        device=device,
        progress=False,
        watch=lambda _: times.append(time.perf_counter() - start),
    )
    return run.history.assign(seconds=times)


def our_epoch(config: Config, device: str) -> float:
    """Seconds per epoch of `train`, with its scoring, after the first interval."""
    history = timed_history(replace(config, epochs=4 * config.eval_every), device)
    return history.seconds.diff().iloc[2:].median() / config.eval_every


def main(device: str) -> None:
    print(f"torch {torch.__version__}, {device}, {torch.get_num_threads()} threads\n")
    configs = {f"p = {p}": replace(PAPER, p=p) for p in (59, 113, 227)}
    configs["two layers, p = 41"] = replace(PAPER, p=41, n_layers=2)
    table = pd.DataFrame(
        {name: [*plain_loop(c, device), our_epoch(c, device)] for name, c in configs.items()},
        index=["paper's loop (ms)", "its step (ms)", "ours (ms)"],
    ).T
    loop, step, ours = (table[column] for column in table)
    print((1000 * table).assign(**{"× loop": loop / ours, "× step": step / ours}).round(2))

    histories = [timed_history(replace(QUICK, seed=seed), device) for seed in range(3)]
    quick = median(h.seconds[h.test_accuracy >= GROKKED].iloc[0] for h in histories)
    epochs = load_run("paper").grok_epoch or 0
    slow = epochs * loop["p = 113"]
    print(f"\nTo 99% at p = 113. The paper's loop: {slow:,.0f} s ({epochs:,} epochs, as in the")
    print(f"bundled run, at the rate above). QUICK: {quick:.2f} s, the median of three seeds,")
    print(f"and {median(h.seconds.iloc[-1] for h in histories):.1f} s to its end.")
    print(f"QUICK is {slow / quick:,.0f}× sooner.")

    x = torch.randn(2048, 2048, device=device)
    peak = 2 * 2048**3 / seconds(lambda: matmul(x, x), 9, device)
    pairs, p, heads = len(prepare(PAPER)[1].train_labels), PAPER.p, PAPER.n_heads
    per_pair = PAPER.d_mlp * p + (2 * heads + 1) * (PAPER.d_mlp + p)
    tables = (2 * p + PAPER.d_model) * PAPER.d_model * (PAPER.d_mlp + p)
    rate = 3 * 2 * (pairs * per_pair + tables) / ours["p = 113"]  # forward, and two gradients
    print(f"\nA step at p = 113 does {rate / 1e9:,.0f} GFLOP/s: {rate / peak:.0%} of the")
    print(f"{peak / 1e9:,.0f} GFLOP/s of a large matrix product.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    main(parser.parse_args().device)
