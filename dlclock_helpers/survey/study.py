"""What every test starts from: a model's embeddings in its task's basis, and their keys."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from ..adapter import Adapter
from ..fourier import Array
from ..interventions import set_embedding
from ..metrics import gini
from .structure import A, B, Integers, Structure, find_structure

MOST_PAIRS = 20_000  # a score on more pairs than this is taken on a fixed random sample of them


class Trained(Protocol):
    """A Run."""

    def adapter(self, epoch: int | None = None) -> Adapter: ...


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A model, the structure of its task, its embeddings [2, p, d] of a and b, and their keys."""

    adapter: Adapter
    structure: Structure
    tables: Array
    keys: list

    def __repr__(self) -> str:
        return f"{self.adapter}.\nBasis: {self.structure.basis}. Keys: {self.keys or 'none'}."

    @cached_property
    def pairs(self) -> Integers:
        """The held-out pairs that tests are scored on. Zero, or any other outsider, is left out."""
        return sample(self.inside(self.adapter.test_pairs), MOST_PAIRS)

    @cached_property
    def norms(self) -> pd.Series:
        """The embedding's norm in each part. If a and b have their own, the root mean square."""
        energy = np.zeros(len(self.structure.parts))
        for side in (A, B):
            rows = self.tables[side, self.structure.members[side]].astype(np.float64)
            rows -= rows[0]
            energy += [np.sum((basis.T @ rows) ** 2) for basis in self.structure.bases[side]]
        return pd.Series(np.sqrt(energy / 2), index=self.structure.parts)

    @property
    def strengths(self) -> pd.Series:
        """`norms`, allowing for the parts' sizes in a group. On a clock they are the same."""
        return (
            self.norms if self.structure.clock else self.norms / self.structure.sizes.clip(1) ** 0.5
        )

    @property
    def gini(self) -> float:
        """How sparse the embedding is in the task's own basis."""
        return gini(self.strengths.to_numpy())

    @property
    def others(self) -> list:
        """The parts that are not key."""
        return [part for part in self.structure.parts if part not in self.keys]

    def inside(self, pairs: Integers) -> Integers:
        """Those of these pairs whose a and b are both in the group."""
        a, b = pairs.T
        kept = pairs[np.isin(a, self.structure.members[A]) & np.isin(b, self.structure.members[B])]
        if not len(kept):
            raise ValueError("None of the pairs to be scored lies in the operation's group.")
        return kept

    def component(self, parts: Iterable[Any]) -> Array:
        """What these parts hold of the embeddings, [2, p, d]. It is zero outside the group.

        The products are torch's. After one of NumPy's, its threads spin and slow the model down.
        """
        parts, held = list(parts), np.zeros_like(self.tables)
        for side in (A, B):
            members = self.structure.members[side]
            span = torch.from_numpy(self.structure.span(parts, side))
            rows = torch.from_numpy(self.tables[side, members]).to(span)
            held[side, members] = (span @ (span.T @ rows)).numpy()
        return held


Subject = Adapter | Trained | Study


def examine(subject: Subject, keys: Iterable[Any] | None = None) -> Study:
    """Find the task's basis from its answers, and the keys of the model's embeddings in it.

    Pass `keys` to test other parts than the calibrated rule finds. An Adapter through which the
    model scores near chance is refused, and so is an operation with no clock or group.
    """
    if not isinstance(subject, Study):
        subject = study_of(checked_adapter(subject))
    if keys is None:
        return subject
    structure = subject.structure
    return replace(subject, keys=[structure.parts[i] for i in structure.indices(keys)])


def study_of(adapter: Adapter) -> Study:
    """`examine`, for an Adapter that has been checked."""
    structure, tables = find_structure(adapter.answers), adapter.tables()
    keys = {*structure.keys(tables[A], A), *structure.keys(tables[B], B)}
    return Study(adapter, structure, tables, sorted(keys))


def checked_adapter(subject: Subject) -> Adapter:
    """The subject's Adapter, once it is seen to describe the model."""
    if isinstance(subject, Study):
        return subject.adapter
    if not isinstance(subject, Adapter) and not hasattr(subject, "train_tokens"):
        raise ValueError(
            f"Expected a Run or an Adapter; got a {type(subject).__name__}. A bare model does not "
            "say what its task and prompt are: describe it by a dlclock_helpers.adapter.Adapter."
        )
    adapter = subject if isinstance(subject, Adapter) else subject.adapter()
    if not adapter.trusted:
        pairs = sample(np.argwhere(adapter.answers >= 0), 1000)
        _check_accuracy(adapter, pairs)
        _check_embedding(adapter, pairs[:64])
    return adapter


def sample(pairs: Integers, count: int, seed: int = 0) -> Integers:
    """All the pairs, or `count` of them at random if there are more."""
    return pairs if len(pairs) <= count else np.random.default_rng(seed).choice(pairs, count, False)


def check_keys(study: Study) -> list:
    """The keys, for a test that would mean nothing without any."""
    if not study.keys:
        raise ValueError(
            "There are no keys to test: no frequency or part of this embedding stands out from "
            "chance. See accuracy_by_count, or name some with keys=."
        )
    return study.keys


def _check_accuracy(adapter: Adapter, pairs: Integers) -> None:
    accuracy = adapter.score(pairs)["accuracy"]
    chance = np.bincount(adapter.answers[*pairs.T]).max() / len(pairs)  # the best constant guess
    near = min(3 * chance + 0.03, (1 + chance) / 2)  # wrong ids may still get 0·b and 1·b right
    if accuracy < near:
        a, b = pairs[0]
        raise ValueError(
            f"Through this Adapter the model gets {accuracy:.1%} of pairs right, which is near "
            f"chance ({chance:.1%}). Check its operation, ids, answer_ids and prompt: for a = {a} "
            f"and b = {b} it feeds {adapter.tokens(pairs[:1])[0].tolist()}, and expects "
            f"residue {adapter.answers[a, b]}. If the model is untrained, pass trusted=True."
        )


def _check_embedding(adapter: Adapter, pairs: Integers) -> None:
    """Given the first pair's embeddings, the model must answer every pair as it does that one."""
    a, b = pairs[0]
    tables = adapter.tables()
    edits = [set_embedding(tables[A, [a] * adapter.p], [A])]
    edits += [set_embedding(tables[B, [b] * adapter.p], [B])]
    plain, edited = (adapter.activations("logits", pairs, *x) for x in ([], edits))
    answers = np.isfinite(plain[0])
    if edited[:, answers].std(0).mean() > 0.05 * plain[:, answers].std(0).mean():
        raise ValueError(
            f"The model's answers still vary once {adapter.embedding!r} is held fixed. Either a "
            "and b also reach it by another way, or it is random even in eval mode."
        )
