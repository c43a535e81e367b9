import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import RELEASE, Case

import sagebrush as sb

ROWS = np.arange(10 * 6).reshape(10, 2, 3).astype(np.float32)


class StoreTest(Case):
    def store(self, rows: np.ndarray = ROWS, dtype: object = "float32") -> sb.FeatureStore:
        writer = sb.FeatureStore.create(self.folder / "x.npy", rows.shape, dtype)
        writer.write(4, rows[4:])
        writer.write(0, rows[:4])
        return writer.commit()

    def test_numpy_reads_each_type_that_is_written(self) -> None:
        for dtype in ("float32", "float64", np.float16, "int8", np.dtype("u1"), "i2", "uint16"):
            with self.subTest(dtype):
                store = self.store(dtype=dtype)
                self.assertEqual((store.shape, store.dtype), (ROWS.shape, np.dtype(dtype).name))
                self.equal(np.load(self.folder / "x.npy"), ROWS)
                self.equal(store.fetch([7, 0, 7]), ROWS[[7, 0, 7]])
                self.assertEqual(store.fetch([1]).dtype, dtype)
                self.assertEqual(store.fetch([1], np.float64).dtype, np.float64)

    def test_bfloat16_comes_as_float32_unless_it_is_asked_for(self) -> None:
        store = self.store(ROWS + np.float32(2**-10), "bfloat16")
        self.equal(store.fetch(range(1, 10)), ROWS[1:])
        self.assertEqual(store.fetch([1]).dtype, np.float32)
        self.assertEqual(store.fetch([1], "bfloat16").__dlpack_device__(), (1, 0))

    def test_any_layout_of_rows(self) -> None:
        frozen = ROWS.copy()
        frozen.flags.writeable = False
        misaligned = np.frombuffer(b"." + ROWS.tobytes(), np.float32, offset=1).reshape(ROWS.shape)
        strided = np.repeat(ROWS, 2, 2)[..., ::2]
        for rows in (frozen, misaligned, strided, np.asfortranarray(ROWS), ROWS.astype(">f8")):
            self.equal(self.store(rows).fetch(range(10)), ROWS)
        self.equal(self.store(ROWS > 20, "uint8").fetch(range(10)), ROWS > 20)
        self.equal(self.store(ROWS[:, 0, 0]).fetch([3]), [18])

    def test_any_form_of_ids(self) -> None:
        store = self.store()
        for dtype in ("i1", "u1", "i2", ">i4", "u4", "i8", "u8"):
            self.equal(store.fetch(np.array([2, 9, 5, 9], dtype)[::-2]), ROWS[[9, 9]])
        self.equal(store.fetch(3), ROWS[3:4])
        self.equal(store.fetch([]), ROWS[:0])
        self.equal(store.fetch(np.arange(10) > 7), ROWS[8:])
        many = np.random.default_rng(0).integers(10, size=5000)
        self.equal(store.fetch(many), ROWS[many])

    def test_bad_ids(self) -> None:
        store = self.store()
        self.fails(sb.Error, "no row 10 among its 10", lambda: store.fetch([0, 10]))
        self.fails(sb.Error, "no id -2", lambda: store.fetch([-2]))
        self.fails(sb.Error, f"no id {2**32 + 1}", lambda: store.fetch([2**32 + 1]))
        self.fails(TypeError, "give integers", lambda: store.fetch([1.0]))
        self.fails(TypeError, "give integers", lambda: store.fetch("3"))
        self.fails(ValueError, "[1, 2]", lambda: store.fetch([[1, 2]]))
        self.fails(ValueError, "mask has 2", lambda: store.fetch([True, False]))
        self.fails(ValueError, "no 'int64'", lambda: store.fetch([1], "int64"))
        self.fails(sb.Error, "absent.npy", lambda: sb.FeatureStore.open(self.folder / "absent.npy"))

    def test_bad_rows_leave_the_writer_usable(self) -> None:
        writer = sb.FeatureStore.create(self.folder / "x.npy", ROWS.shape, "uint8")
        self.fails(ValueError, "shape [3, 2]", lambda: writer.write(0, ROWS.transpose(0, 2, 1)))
        self.fails(ValueError, "shape [3]", lambda: writer.write(0, ROWS[0]))
        self.fails(ValueError, "one number", lambda: writer.write(0, 1.0))
        self.fails(TypeError, "complex64", lambda: writer.write(0, ROWS * 1j))
        self.fails(sb.Error, "passes the end", lambda: writer.write(1, ROWS))
        self.fails(sb.Error, "passes the end", lambda: writer.write(2**64 - 1, ROWS))
        self.fails(sb.Error, "row 4 holds 260", lambda: writer.write(0, ROWS * 10))
        self.fails(sb.Error, "has not been written", writer.commit)
        writer.write(0, ROWS)
        self.equal(writer.commit().fetch([9]), ROWS[9:])
        self.fails(sb.Error, "closed", lambda: writer.write(0, ROWS))

    def test_a_block_commits_unless_it_raises(self) -> None:
        path = self.folder / "x.npy"
        with self.assertRaises(KeyError), sb.FeatureStore.create(path, ROWS.shape) as writer:
            writer.write(0, ROWS)
            raise KeyError
        self.assertEqual(os.listdir(self.folder), [])
        with sb.FeatureStore.create(path, ROWS.shape) as writer, ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda i: writer.write(i, ROWS[i : i + 1]), range(10)))
        self.equal(np.load(path), ROWS)

    def test_rows_outlive_their_store_and_their_file(self) -> None:
        rows = self.store().fetch([1, 2])
        shared = np.from_dlpack(rows)
        del rows
        os.truncate(self.folder / "x.npy", 0)
        self.equal(shared, ROWS[1:3])

    def test_a_file_that_is_cut_is_an_error(self) -> None:
        store = self.store()
        os.truncate(self.folder / "x.npy", 0)
        self.fails(sb.Error, "shrank", lambda: store.fetch([1]))

    def test_a_pickle_opens_the_same_rows_or_fails(self) -> None:
        pickled = pickle.dumps(self.store())
        self.equal(pickle.loads(pickled).fetch([4]), ROWS[4:5])
        self.store(ROWS + 1)
        self.fails(sb.Error, "has changed", lambda: pickle.loads(pickled))

    def test_a_reordered_and_quantised_folder(self) -> None:
        names = ("features", "row_positions", "scales")
        stored, positions, scales = (np.load(RELEASE / "packed" / f"{n}.npy") for n in names)
        store = pickle.loads(pickle.dumps(sb.FeatureStore.open(RELEASE / "packed")))
        self.equal(store.fetch(range(len(store))), stored[positions] * scales)
        (self.folder / "link.npy").symlink_to(RELEASE / "packed" / "features.npy")
        for path in (RELEASE / "packed" / "features.npy", self.folder / "link.npy"):
            self.equal(sb.FeatureStore.open(path).fetch([5, 9]), store.fetch([5, 9]))

    def test_a_signal_stops_a_fetch(self) -> None:
        store = self.store(np.zeros((10, 10_000), np.uint8), "uint8")
        ids = np.zeros(50_000, np.uint32)
        self.interrupt(lambda: store.fetch(ids, "float16"))
