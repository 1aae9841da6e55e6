"""Training. Read loop.py first: it resumes each run, and then steps a stack and records it.

loop.py         `train` and `train_many`
data.py         a configuration's pairs
recorder.py     one run's history, snapshots, early stop and checkpoint
cache.py        the name of a run's file; fingerprint.py tells a reader's functions apart
stack.py        runs that share a step, as weights with a leading run axis
forward.py      their logits. Attention is in stacked_attention.py for a GPU and folded_attention.py
                for a CPU, by way of lookups.py and kernels.py
optimizers.py   AdamW and Muon for a stack; readers_optimizer.py puts any torch optimiser there
replay.py       a step recorded once and repeated: a CUDA graph, or on a CPU tape.py
"""

from ..config import PAPER, POWER, QUICK, Config
from .data import prepare
from .loop import train, train_many

__all__ = ["PAPER", "POWER", "QUICK", "Config", "prepare", "train", "train_many"]
