import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from support import RELEASE, Case, Toy

import sagebrush as sb

TOY = Toy()


def trained(dataset: sb.Dataset, **options: Any) -> tuple[sb.Session, dict[str, Any]]:
    session = sb.Session(dataset, hidden=16, seed=1, **options)
    return session, session.fit(dataset, epochs=8, lr=0.02)


class SessionTest(Case):
    def test_arrays_and_a_folder_train_alike(self) -> None:
        dataset = TOY.dataset()
        session, result = trained(dataset)
        logits = session.infer(dataset)
        accuracy = np.mean(logits.argmax(1)[TOY.test] == TOY.y[TOY.test])
        self.assertGreater(accuracy, 0.85)
        self.assertAlmostEqual(result["test"]["accuracy"], accuracy)
        self.assertAlmostEqual(session.evaluate(dataset)["accuracy"], accuracy)
        self.assertEqual(session.evaluate(dataset, TOY.val), session.evaluate(dataset, "val"))
        self.assertEqual(session.infer(dataset, [3, 1], layers=1).shape, (2, 16))
        folder = sb.Dataset.open(TOY.save(self.folder))
        self.equal(trained(folder)[0].infer(folder), logits)

    def test_other_models_samplers_and_tasks(self) -> None:
        dataset = TOY.dataset()
        for options in ({"arch": "gat", "heads": 2}, {"layers": 3, "precision": "bf16"}):
            self.assertGreater(trained(dataset, **options)[1]["val"]["accuracy"], 0.8)
        reports: list[dict[str, Any]] = []
        sampler = sb.FullSampler(TOY.graph, 2)
        result = sb.Session(dataset).fit(
            dataset, sampler, epochs=9, lr=0.1, on_epoch=reports.append
        )
        self.assertEqual(result["steps"], 9)
        self.assertEqual(reports[result["best_epoch"]]["val"], result["val"])
        figures = trained(TOY.dataset(y=TOY.x[:, 4]))[1]["test"]
        self.assertEqual(figures.keys(), {"loss", "nodes"})
        self.assertLess(figures["loss"], 0.2)

    def test_images_get_an_encoder_by_default(self) -> None:
        x = np.zeros((600, 1, 4, 4), np.float32)
        x[np.arange(600), 0, TOY.y, 0] = 1  # Only the place of this pixel tells the class.
        dataset = TOY.dataset(x)
        self.assertGreater(sb.Session(dataset).fit(dataset)["test"]["accuracy"], 0.95)
        with self.assertWarnsRegex(UserWarning, "guess"):
            sb.Session(dataset, encoder=[]).fit(dataset, epochs=2)

    def test_only_gin_gets_a_third_layer_on_a_set_of_graphs(self) -> None:
        pairs = np.arange(600).reshape(300, 2).T
        parts = {"labels": TOY.y[:300], "train_idx": [0, 1], "val_idx": [2], "test_idx": [3]}
        TOY.save(self.folder, edge_index=pairs, graph_offsets=np.arange(0, 601, 2), **parts)
        dataset = sb.Dataset.open(self.folder)
        for arch, layers in ((None, 3), ("gin", 3), ("gcn", 2)):
            expected = sb.Session(dataset, arch=arch or "gin", layers=layers).infer(dataset)
            self.equal(sb.Session(dataset, arch=arch).infer(dataset), expected)

    def test_a_model_that_the_program_saved(self) -> None:
        for name in ("plain", "images"):
            dataset, model = sb.Dataset.open(RELEASE / name), RELEASE / f"{name}.safetensors"
            expected = np.load(RELEASE / f"{name}.logits.npy")
            served = sb.Predictor(model, dataset).predict(range(dataset.num_nodes))
            for outputs in (sb.Session.open(model).infer(dataset), served):
                np.testing.assert_allclose(outputs, expected, atol=1e-4)

    def test_saving_and_serving(self) -> None:
        dataset, model = TOY.dataset(), self.folder / "m.model"
        session, _ = trained(dataset)
        session.save(model)
        logits = session.infer(dataset)
        sb.Session.open(model).predict(dataset, self.folder / "out.npy")
        self.equal(np.load(self.folder / "out.npy"), logits)
        predictor = sb.Predictor(model, dataset)
        with ThreadPoolExecutor(3) as threads:
            served = np.concatenate(list(threads.map(predictor.predict, range(600))))
        np.testing.assert_allclose(served, logits, atol=1e-4)
        np.testing.assert_allclose(predictor.predict(range(600)), logits, atol=1e-4)
        self.equal(predictor.predict(np.eye(600, dtype=int)[7]), predictor.predict(7))

        grown = sb.Graph(np.hstack([TOY.edge_index, [[4, 9], [600, 600]]]))
        whole = sb.Dataset(grown, np.vstack([TOY.x, TOY.x[:1]]))
        new = predictor.predict_new(TOY.x[0], [4, 9])
        np.testing.assert_allclose(new, session.infer(whole, 600)[0], atol=1e-4)
        self.fails(sb.Error, "600", lambda: predictor.predict([600]))
        self.fails(sb.Error, "5", lambda: predictor.predict_new(TOY.x[0, :5], []))
        self.fails(ValueError, "[6]", lambda: predictor.predict_new(TOY.x[0].reshape(2, 3), []))

    def test_errors(self) -> None:
        dataset = TOY.dataset()
        session = sb.Session(dataset)
        self.fails(ValueError, "one of sage, gcn", lambda: sb.Session(dataset, arch="mlp"))
        self.fails(ValueError, "train, val, test", lambda: session.evaluate(dataset, "valid"))
        self.fails(ValueError, "no labelled node", lambda: session.evaluate(dataset, []))
        out = self.folder / "o.parquet"
        self.fails(sb.Error, "one of .npy .csv", lambda: session.predict(dataset, out))
        self.assertEqual(os.listdir(self.folder), [])
        self.fails(sb.Error, "600", lambda: session.infer(dataset, [600]))
        self.fails(sb.Error, "5", lambda: session.fit(TOY.dataset(TOY.x[:, :5])))
        self.fails(sb.BudgetError, "budget", lambda: trained(dataset, memory=65536))
        self.fails(
            sb.Error,
            "middle of a call",
            lambda: session.fit(
                dataset, epochs=10**6, on_epoch=lambda _: session.evaluate(dataset)
            ),
        )
        with self.assertWarnsRegex(UserWarning, "guess"):
            trained(TOY.dataset(np.ones_like(TOY.x)))

    def test_ctrl_c_from_another_thread_stops_fit_and_keeps_the_model(self) -> None:
        dataset = TOY.dataset()
        session = sb.Session(dataset, seed=1)
        before = session.evaluate(dataset)["loss"]
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        self.assertRaises(KeyboardInterrupt, lambda: session.fit(dataset, epochs=10**6))
        self.assertLess(session.evaluate(dataset)["loss"], before)

    def test_a_signal_stops_evaluation_and_leaves_no_file(self) -> None:
        dataset = Toy(30_000).dataset()
        session = sb.Session(dataset, hidden=1024, layers=4, threads=1)
        self.interrupt(lambda: session.evaluate(dataset, "train"))
        self.interrupt(lambda: session.infer(dataset))
        out = str(self.folder / "out.npy")
        self.interrupt(lambda: session.predict(dataset, out))
        self.assertEqual(os.listdir(self.folder), [])
