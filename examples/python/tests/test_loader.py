import gc
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from support import RELEASE, Case, Toy, loader_of

import sagebrush as sb

TOY = Toy()
WIDE = Toy(3000, (4, 16, 16))  # 12 MB of features.
TIGHT = {"memory": 8 * sb.MiB, "batch_size": 4}


def edges_of(batch: sb.Batch[Any], part: Any) -> list[tuple[int, int]]:
    """By the graph's ids."""
    return [(source, target) for source, target in batch.n_id[part.edge_index].T.tolist()]


def by_edge(values: Any) -> dict[tuple[int, int], Any]:
    return dict(zip(map(tuple, TOY.edge_index.T.tolist()), values, strict=True))


class GraphTest(Case):
    def test_neighbours(self) -> None:
        TOY.graph.save(self.folder / "g")
        np.save(self.folder / "e.npy", TOY.edge_index)
        given = sb.Graph(np.asfortranarray(TOY.edge_index).astype(np.int16))
        for graph in (given, *(sb.Graph.open(self.folder / name) for name in ("g", "e.npy"))):
            self.assertEqual((graph.num_nodes, graph.num_edges), (600, TOY.edge_index.shape[1]))
            self.equal(graph.neighbors(5), np.sort(TOY.edge_index[0, TOY.edge_index[1] == 5]))

    def test_bad_input(self) -> None:
        edges = [[0, 1, 2], [1, 2, 0]]
        self.fails(ValueError, "give [2, edges]", lambda: sb.Graph(np.transpose(edges)))
        self.fails(TypeError, "give integers", lambda: sb.Graph(np.ones((2, 3))))
        self.fails(sb.Error, "no node -1", lambda: sb.Graph([[0], [-1]]))
        self.fails(sb.Error, "node 2", lambda: sb.Graph(edges, 2))
        self.fails(ValueError, "give [3]", lambda: sb.Graph(edges, edge_weight=[1, 2]))
        self.fails(sb.Error, "finite", lambda: sb.Graph(edges, edge_weight=[1, 2, np.nan]))
        self.fails(sb.Error, "no node 3", lambda: sb.Graph(edges, 3).neighbors(3))
        self.fails(sb.Error, "fanout of -2", lambda: sb.NeighborSampler(TOY.graph, [-2]))
        self.fails(sb.Error, "give each a row", lambda: sb.Dataset(TOY.graph, TOY.x[:-1]))
        self.fails(TypeError, "int64", lambda: sb.Dataset(TOY.graph, TOY.edge_index[0]))
        self.fails(ValueError, "give 600 labels", lambda: TOY.dataset(y=np.ones(1200)))
        self.fails(sb.Error, "no class", lambda: TOY.dataset(y=TOY.y + 2**32))
        self.fails(sb.Error, "node 600", lambda: sb.Dataset(TOY.graph, TOY.x, TOY.y, train=[600]))

    def test_times_that_would_be_rounded_are_refused(self) -> None:
        edges, now = [[0, 1], [1, 0]], 1_700_000_000_000_000_000
        for name in ("edge_time", "node_time"):
            for late in (now + 5, 2**63 - 1):
                times: dict[str, Any] = {name: [now, late]}
                self.fails(ValueError, f"round {late}; give", partial(sb.Graph, edges, **times))
        self.assertEqual(sb.Graph(edges, edge_time=[now, now + 10**9]).num_edges, 2)

    def test_a_signal_stops_the_wait_for_a_graph(self) -> None:
        edges = np.random.default_rng(0).integers(1 << 22, size=(2, 1 << 22), dtype=np.uint32)
        weights = np.ones(1 << 22)
        self.interrupt(lambda: sb.Graph(edges, edge_weight=weights))


class LoaderTest(Case):
    def test_every_sampler_gives_real_rows_and_edges_in_both_forms(self) -> None:
        graph, real = TOY.graph, by_edge(TOY.edge_index[0])
        for sampler in (
            sb.NeighborSampler(graph, [3, 2, 2], replace=True),
            sb.LaborSampler(graph, [3, 3]),
            sb.LadiesSampler(graph, 2, nodes=50),
            sb.FastGcnSampler(graph, 2, nodes=50),
            sb.ClusterSampler(graph, 2, nodes=200),
            sb.SaintSampler(graph, 2, method="edge"),
            sb.FullSampler(graph, 2),
        ):
            with self.subTest(type(sampler).__name__):
                seeds = set()
                for batch in sb.Loader(TOY.dataset(), sampler, TOY.train):
                    own = batch.n_id[: batch.batch_size]
                    seeds.update(own.tolist())
                    self.equal(batch.x, TOY.x[batch.n_id])
                    self.equal(batch.y, TOY.y[own])
                    self.assertEqual(len(batch.layers), sampler.layers)
                    self.assertEqual(sum(batch.num_sampled_nodes), len(batch.x))
                    self.assertEqual(sum(batch.num_sampled_edges), batch.edge_index.shape[1])
                    rows = len(batch.x)
                    for layer in batch.layers:
                        self.assertEqual(layer.size[0], rows)
                        self.assertTrue((layer.size > layer.edge_index.T).all())
                        rows = layer.size[1]
                    self.assertEqual(rows, batch.batch_size)
                    for part in (batch, *batch.layers):
                        self.assertLessEqual(set(edges_of(batch, part)), real.keys())
                    is_saint = isinstance(sampler, sb.SaintSampler)
                    self.assertEqual(batch.loss_weight is not None, is_saint)
                self.assertLessEqual(seeds, set(TOY.train))
                self.assertGreater(len(seeds), 0.9 * len(TOY.train))

    def test_a_node_draws_once_in_the_whole_subgraph(self) -> None:
        degrees = np.bincount(TOY.edge_index[1], minlength=600)
        for batch in loader_of(TOY.dataset(), batch_size=7):
            fanouts = np.repeat([4, 3, 0], batch.num_sampled_nodes)
            drawn = np.bincount(batch.edge_index[1], minlength=len(batch.x))
            self.equal(drawn, np.minimum(degrees[batch.n_id], fanouts))

    def test_epochs(self) -> None:
        def order(batches: Any) -> list[int]:
            return np.concatenate([b.n_id[: b.batch_size] for b in batches]).tolist()

        dataset = TOY.dataset()
        loader = loader_of(dataset, shuffle=True, seed=3)
        first, second = order(loader), order(loader)
        self.assertEqual(sorted(first), sorted(TOY.train))
        self.assertNotEqual(first, second)
        self.assertNotEqual(first, order(loader_of(dataset, shuffle=True)))
        alone = loader_of(dataset, shuffle=True, seed=3, workers=0)
        self.assertEqual(second, order(alone.epoch(1)))
        self.assertEqual(order(loader_of(dataset)), TOY.train.tolist())
        self.assertEqual((len(loader), len(loader_of(dataset, drop_last=True))), (5, 4))
        earlier = iter(loader)
        next(earlier)
        self.assertEqual(order(loader.epoch(0)), first)
        self.fails(sb.Error, "a later epoch", lambda: next(earlier))
        self.assertEqual(list(sb.Loader(dataset, sb.NeighborSampler(TOY.graph, [1]), [])), [])

    def test_threads_share_an_epoch(self) -> None:
        epoch = iter(loader_of(TOY.dataset(), batch_size=1))
        with ThreadPoolExecutor(4) as threads:
            seen = threads.map(lambda _: [batch.n_id[0] for batch in epoch], range(4))
            self.assertEqual(sorted(n for some in seen for n in some), sorted(TOY.train))

    def test_held_batches_outlive_everything_and_the_cache_changes_none(self) -> None:
        loader = loader_of(sb.Dataset.open(WIDE.save(self.folder)), **TIGHT)
        held = [batch for i, batch in enumerate(loader) if i % 3 == 0]
        counters = loader.counters()
        self.assertGreater(min(counters["hits"], counters["misses"]), 1000)
        self.assertLessEqual(counters["peak_bytes"], TIGHT["memory"])
        self.assertGreater(sum(batch.x.nbytes for batch in held), TIGHT["memory"])
        next(iter(loader))
        del loader
        gc.collect()
        os.truncate(self.folder / "features.npy", 0)
        in_memory = list(loader_of(WIDE.dataset(), batch_size=4))[::3]
        for batch, expected in zip(held, in_memory, strict=True):
            self.equal(batch.x, WIDE.x[expected.n_id])
            self.equal(batch.edge_index, expected.edge_index)

    def test_an_epoch_keeps_its_inputs_alive(self) -> None:
        epoch = iter(loader_of(WIDE.dataset(WIDE.x + 1)))
        gc.collect()
        for batch in epoch:
            self.equal(batch.x, WIDE.x[batch.n_id] + 1)

    def test_row_types(self) -> None:
        for stored in (np.uint8, np.float16):
            x = (TOY.x.clip(0) * 20).astype(stored)
            for asked in (None, "float32"):
                batch = next(iter(loader_of(TOY.dataset(x), dtype=asked)))
                self.assertEqual(batch.x.dtype, asked or stored)
                self.equal(batch.x, x[batch.n_id])
        batch = next(iter(loader_of(sb.Dataset.open(RELEASE / "packed"))))
        self.equal(batch.x, sb.FeatureStore.open(RELEASE / "packed").fetch(batch.n_id))

    def test_labels_targets_and_masks(self) -> None:
        some = np.where(TOY.y == 2, -100, TOY.y)
        for y, task, expected in (
            (some[:, None], "multiclass", np.maximum(some, -1)),
            (TOY.x[:, 0], "regression", TOY.x[:, :1]),
            (TOY.x > 0, "multilabel", TOY.x > 0),
        ):
            dataset = sb.Dataset(TOY.graph, TOY.x, y, train=np.arange(600) < 50)
            batch = next(iter(loader_of(dataset)))
            self.assertEqual(dataset.task, task)
            self.equal(batch.y, expected[:50])

    def test_floats_are_classes_only_if_the_task_says_so(self) -> None:
        def seen(y: Any, task: str | None = None) -> tuple[str, Any]:
            dataset = sb.Dataset(TOY.graph, TOY.x, y, train=range(50), task=task)
            return dataset.task, next(iter(loader_of(dataset))).y

        whole = TOY.y.astype(np.float32)
        for y in (whole, whole - 1, (whole > 0)[:, None] * 1.0, np.where(whole, whole, np.nan)):
            self.fails(ValueError, 'task="regression"', partial(seen, y))
        for y, given, task, expected in (
            (whole - 2, None, "regression", (whole - 2)[:, None]),
            (whole / 2, None, "regression", whole[:, None] / 2),
            (TOY.x.round(), None, "regression", TOY.x.round()),
            ((TOY.x > 0) * 1.0, None, "multilabel", TOY.x > 0),
            (whole, "regression", "regression", whole[:, None]),
            (np.where(whole, whole, -100), "multiclass", "multiclass", np.where(whole, whole, -1)),
        ):
            found, batch_y = seen(y, given)
            self.assertEqual(found, task)
            self.equal(batch_y, expected[:50])

    def test_splits(self) -> None:
        mask = (np.arange(600) % 7 == 3).astype(np.uint8)
        dataset = sb.Dataset(TOY.graph, TOY.x, TOY.y, train=mask, val=[1, 0], test=[])
        self.equal(dataset.train, np.flatnonzero(mask))
        self.equal(dataset.val, [1, 0])
        batch = next(iter(sb.Loader(dataset, sb.NeighborSampler(TOY.graph, [1]), mask.tolist())))
        self.equal(batch.n_id[:64], dataset.train[:64])
        self.assertEqual(batch.num_nodes, len(batch.x))
        self.fails(ValueError, "no node", lambda: sb.Dataset(TOY.graph, TOY.x, TOY.y, val=0 * mask))
        self.fails(ValueError, "no node", lambda: sb.Dataset(TOY.graph, TOY.x, TOY.y, train=[]))
        self.assertEqual(len(sb.Dataset(TOY.graph, TOY.x, TOY.y).train), 360)

    def test_a_hub_in_a_late_batch_gets_room_from_the_cache(self) -> None:
        edges = np.hstack([WIDE.edge_index, [np.arange(500), np.full(500, 300)]])
        dataset = sb.Dataset.open(WIDE.save(self.folder, edge_index=edges))
        sampler = sb.NeighborSampler(dataset.graph, [-1])
        for memory in (9, 12, 15):
            loader = sb.Loader(dataset, sampler, range(400), batch_size=4, memory=memory * sb.MiB)
            batches = list(loader)
            self.equal(np.concatenate([batch.n_id[:4] for batch in batches]), np.arange(400))
            self.equal(batches[75].x, WIDE.x[batches[75].n_id])
            self.assertGreaterEqual(batches[75].num_nodes, 500)

    def test_weights_and_edge_features_follow_their_edges(self) -> None:
        values = np.random.default_rng(1).random((TOY.edge_index.shape[1], 3), np.float32)
        of_edge = by_edge(values)
        folder = sb.Dataset.open(TOY.save(self.folder, edge_features=values))
        weighted = TOY.dataset(graph=sb.Graph(TOY.edge_index, edge_weight=values[:, 0]))
        with_rows, with_weights = next(iter(loader_of(folder))), next(iter(loader_of(weighted)))
        for a, b in zip(*([x, *x.layers] for x in (with_rows, with_weights)), strict=True):
            expected = np.array([of_edge[edge] for edge in edges_of(with_rows, a)])
            self.equal(a.edge_attr, expected)
            self.equal(b.edge_weight, expected[:, 0])
            self.assertEqual((a.edge_weight, b.edge_attr), (None, None))

    def test_times_never_leak(self) -> None:
        rng = np.random.default_rng(2)
        edge_time, node_time = rng.integers(100, size=TOY.edge_index.shape[1]), np.arange(600) // 6
        graph = sb.Graph(TOY.edge_index, edge_time=edge_time, node_time=node_time)
        dataset, time_of = TOY.dataset(graph=graph), by_edge(edge_time)
        self.fails(sb.Error, "use a TemporalSampler", lambda: loader_of(dataset))
        margins = [
            node_time[batch.n_id[0]] - time_of[edge]
            for batch in sb.Loader(
                dataset, sb.TemporalSampler(graph, [3, 3]), TOY.val, batch_size=1
            )
            for edge in edges_of(batch, batch)
        ]
        self.assertEqual(min(margins), 1)

    def test_errors(self) -> None:
        dataset = sb.Dataset.open(WIDE.save(self.folder))
        sampler = sb.NeighborSampler(dataset.graph, [2])
        self.fails(sb.Error, "no node 3000", lambda: sb.Loader(dataset, sampler, [3000]))
        other = sb.NeighborSampler(TOY.graph, [2])
        self.fails(sb.Error, "graph has 600", lambda: sb.Loader(dataset, other, [0]))
        mapped = WIDE.dataset(np.load(self.folder / "features.npy", mmap_mode="r"))
        self.fails(sb.BudgetError, "FeatureStore.open", lambda: loader_of(mapped, **TIGHT))
        session = sb.Session(mapped, memory=8 * sb.MiB)
        self.fails(sb.BudgetError, "FeatureStore.open", lambda: session.fit(mapped))
        self.fails(sb.Error, "batch size of 0", lambda: loader_of(dataset, batch_size=0))
        self.fails(ValueError, "in bytes", lambda: loader_of(dataset, memory=2))
        self.fails(sb.BudgetError, "raise the", lambda: list(loader_of(dataset, memory=sb.MiB)))
        self.fails(sb.Error, "uint8 cannot", lambda: list(loader_of(dataset, dtype="uint8")))
        epoch = iter(loader_of(dataset, **TIGHT))
        os.truncate(self.folder / "features.npy", 1000)
        self.fails(sb.Error, "features.npy", lambda: list(epoch))

    def test_a_signal_stops_the_wait_and_loses_no_batch(self) -> None:
        dataset = TOY.dataset(np.zeros((600, 100_000), np.uint8))
        sampler = sb.FullSampler(TOY.graph, 1)
        epoch = iter(sb.Loader(dataset, sampler, range(600), dtype="float16"))
        self.interrupt(lambda: next(epoch))
        self.assertEqual([batch.batch_size for batch in epoch], [600])

    def test_a_fork_in_the_middle_of_an_epoch(self) -> None:
        dataset = sb.Dataset.open(WIDE.save(self.folder))
        writer = sb.FeatureStore.create(self.folder / "new.npy", (1, 1))
        epoch = iter(loader_of(dataset, **TIGHT))
        held: dict[str, Any] = {"batch": next(epoch), "epoch": epoch, "writer": writer}
        held["session"] = sb.Session(dataset, threads=2)
        del epoch, writer

        def child() -> None:
            self.fails(sb.Error, "forked", lambda: next(held["epoch"]))
            self.fails(sb.Error, "forked", lambda: held["session"].evaluate(dataset))
            held.clear()
            for batch in loader_of(dataset, **TIGHT):
                self.equal(batch.x, WIDE.x[batch.n_id])

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        for batch in held["epoch"]:
            self.equal(batch.x, WIDE.x[batch.n_id])
        process.join(120)
        self.assertEqual(process.exitcode, 0)
        held["writer"].write(0, [[5.0]])
        self.equal(held["writer"].commit().fetch(0), [[5]])
