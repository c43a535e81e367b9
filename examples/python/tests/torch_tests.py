"""The tests that need PyTorch and PyG. Discovery passes this file by; name it to run it."""

import contextlib
import io
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from support import Case, Toy, fetch, loader_of
from torch.utils.data import DataLoader
from torch_geometric.nn import GAT, GIN, GraphSAGE

import sagebrush as sb

sys.path.append(str(Path(__file__).resolve().parents[1]))
import train_pyg

TILES = Toy(3000, (4, 16, 16))


class PlainModel(train_pyg.Model):
    """The example's weights, with PyTorch's indexing alone, and pooling at the very end."""

    def forward(self, x: torch.Tensor, layers: list[sb.Layer[torch.Tensor]]) -> torch.Tensor:
        def own_and_mean(x: torch.Tensor, layer: sb.Layer[torch.Tensor]) -> list[torch.Tensor]:
            (source, target), rows = layer.edge_index, layer.size[1]
            sums = torch.zeros(rows, *x.shape[1:]).index_add(0, target, x[source])
            return [x[:rows], sums / target.bincount(minlength=rows).clamp(min=1)[:, None, None]]

        x = self.first(torch.cat(own_and_mean(x.flatten(2).mT, layers[0]), 2)).relu()
        own, mean = own_and_mean(x, layers[1])
        x = self.second.lin_l(mean) + self.second.lin_r(own)
        return self.head(x.mean(1))


class TorchTest(Case):
    def test_the_example_has_the_losses_of_plain_indexing(self) -> None:
        torch.manual_seed(0)
        model, plain = train_pyg.Model(4, 8, 3), PlainModel(4, 8, 3)
        plain.load_state_dict(model.state_dict())
        models = (model, train_pyg.Model(4, 8, 3), plain)
        models[1].load_state_dict(model.state_dict())
        optimizers = [torch.optim.Adam(m.parameters(), lr=0.01) for m in models]
        x, y = torch.from_numpy(TILES.x), torch.from_numpy(TILES.y)
        loader = loader_of(
            sb.Dataset.open(TILES.save(self.folder)), memory=9 * sb.MiB, batch_size=8
        )
        losses = []
        for _, batch in zip(range(60), map(sb.Batch.to_torch, loader), strict=False):
            ours = train_pyg.train_step(models[0], optimizers[0], batch)
            batch.x, batch.y = x[batch.n_id], y[batch.n_id[: batch.batch_size]]
            self.assertEqual(ours, train_pyg.train_step(models[1], optimizers[1], batch))
            self.assertAlmostEqual(ours, train_pyg.train_step(plain, optimizers[2], batch), 4)
            losses.append(ours)
        self.assertGreater(loader.counters()["hits"], 0)
        self.assertLess(losses[-1], losses[0] / 2)

    def test_the_example_runs(self) -> None:
        arguments = ["train_pyg.py", str(Toy().save(self.folder))]
        with mock.patch("sys.argv", arguments), contextlib.redirect_stdout(io.StringIO()) as out:
            train_pyg.main()
        self.assertGreater(float(out.getvalue().split()[-1]), 0.85)

    def test_pyg_models_give_their_whole_graph_outputs_in_both_forms(self) -> None:
        toy = Toy()
        x, edge_index = torch.from_numpy(toy.x), torch.from_numpy(toy.edge_index)
        dataset = sb.Dataset(sb.Graph(edge_index), x, torch.from_numpy(toy.y))
        loader = sb.Loader(dataset, sb.NeighborSampler(dataset.graph, [-1, -1]), [5, 77, 300])
        batch = next(iter(loader)).to_torch()
        hops = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        for kind in (GraphSAGE, GAT, GIN):
            model = kind(6, 8, 2, 3)
            expected = model(x, edge_index)[batch.n_id[:3]]
            torch.testing.assert_close(model(batch.x, batch.edge_index)[:3], expected)
            torch.testing.assert_close(model(batch.x, batch.edge_index, **hops)[:3], expected)
            h = batch.x
            for conv, layer in zip(model.convs, batch.layers, strict=True):
                h = conv((h, h[: layer.size[1]]), layer.edge_index, size=layer.size)
                h = F.relu(h) if conv is model.convs[0] else h
            torch.testing.assert_close(h, expected)

    def test_a_batch_moves_as_in_pyg(self) -> None:
        batch = next(iter(loader_of(Toy().dataset())))
        self.assertEqual(batch.to("cpu").x.data_ptr(), batch.x.ctypes.data)
        moved = batch.to_torch().to(torch.device("meta"), non_blocking=True)
        self.assertTrue(moved.x.is_meta and moved.layers[0].edge_index.is_meta)
        self.assertEqual(moved.num_nodes, len(batch.x))

    def test_tensors_of_every_layout_and_type(self) -> None:
        toy = Toy()
        for dtype in (torch.bfloat16, torch.float16, torch.uint8):
            x = (torch.from_numpy(toy.x).abs() * 9).to(dtype).T.contiguous().T
            with sb.FeatureStore.create(self.folder / "x.npy", x.shape, dtype) as writer:
                writer.write(0, x.clone().requires_grad_(dtype.is_floating_point))
            store = sb.FeatureStore.open(self.folder / "x.npy")
            ids = torch.arange(20, dtype=torch.int16)[::3]
            self.assertTrue(torch.from_dlpack(store.fetch(ids, dtype)).equal(x[ids.long()]))
            for source in (store, x):
                batch = next(iter(loader_of(toy.dataset(source), dtype=dtype))).to_torch()
                self.assertEqual(batch.x.dtype, dtype)
                self.assertTrue(batch.x.equal(x[batch.n_id]))
        self.fails(TypeError, "give integers", lambda: store.fetch(torch.ones(2).bfloat16()))

    def test_a_store_in_worker_processes_beside_a_running_loader(self) -> None:
        running = iter(loader_of(sb.Dataset.open(TILES.save(self.folder)), memory=32 * sb.MiB))
        store = sb.FeatureStore.open(self.folder / "features.npy")
        for method in ("fork", "spawn"):
            next(running)
            ids: Any = range(len(store))
            workers = DataLoader(
                ids,
                500,
                num_workers=1 + (method == "fork"),
                collate_fn=partial(fetch, store),
                multiprocessing_context=method,
                timeout=120,
            )
            self.equal(np.concatenate(list(workers)), TILES.x)
