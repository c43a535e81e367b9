"""Small seeded inputs, and checks that the tests share."""

import signal
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import sagebrush as sb

RELEASE = Path(__file__).resolve().parents[3] / "tests" / "fixtures" / "release-0.1.0"


class Toy:
    """A graph with no parallel edges, whose neighbours mostly share one of three classes."""

    def __init__(self, nodes: int = 600, row_shape: tuple[int, ...] = (6,)) -> None:
        rng = np.random.default_rng(0)
        self.y = np.arange(nodes) % 3
        source = rng.integers(nodes, size=8 * nodes)
        target = (source + 3 * rng.integers(1, 40, len(source)) + (source % 11 == 0)) % nodes
        self.edge_index = rng.permutation(np.unique([source, target], axis=1), axis=1)
        self.x = rng.standard_normal((nodes, *row_shape), np.float32)
        self.x[np.arange(nodes), self.y % row_shape[0]] += 1.5
        self.train, self.val, self.test = np.split(rng.permutation(nodes), [nodes // 2, nodes - 99])
        self.graph = sb.Graph(self.edge_index, nodes)

    def dataset(self, x: Any = None, y: Any = None, graph: sb.Graph | None = None) -> sb.Dataset:
        return sb.Dataset(
            graph or self.graph,
            self.x if x is None else x,
            self.y if y is None else y,
            train=self.train,
            val=self.val,
            test=self.test,
        )

    def save(self, folder: Path, **more: Any) -> Path:
        splits = {"train_idx": self.train, "val_idx": self.val, "test_idx": self.test}
        arrays = {"features": self.x, "edge_index": self.edge_index, "labels": self.y}
        for name, array in {**arrays, **splits, **more}.items():
            np.save(folder / name, array)
        return folder


def loader_of(dataset: sb.Dataset, **options: Any) -> sb.Loader:
    return sb.Loader(dataset, sb.NeighborSampler(dataset.graph, [4, 3]), dataset.train, **options)


def fetch(store: sb.FeatureStore, ids: list[int]) -> Any:
    """A DataLoader's collate_fn. A spawned worker imports it from here."""
    return store.fetch(ids)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def equal(self, actual: Any, expected: Any) -> None:
        self.assertEqual(np.shape(actual), np.shape(expected))
        np.testing.assert_array_equal(actual, expected)

    def fails(self, kind: type[BaseException], words: str, call: Callable[[], Any]) -> None:
        with self.assertRaises(kind) as caught:
            call()
        self.assertIn(words, str(caught.exception))

    def interrupt(self, call: Callable[[], Any]) -> None:
        """Raises from the second signal that `call` handles. A call that did not look for signals
        would handle only one, once it had returned."""
        handled = 0

        def handler(_: int, frame: FrameType | None) -> None:
            nonlocal handled
            if frame is not None and frame.f_code is call.__code__:
                handled += 1
                if handled == 2:
                    raise KeyboardInterrupt

        before = signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        try:
            self.assertRaises(KeyboardInterrupt, call)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
