import subprocess
import sys
from pathlib import Path

from support import Case

PROGRAM = """
import sys, threading, time, types
import numpy as np
from support import RELEASE, Toy, loader_of, sb

def spin(*_):
    while True:
        pass

class SlowIds:
    __array__ = spin

class SlowExit:  # It lets the other threads ask for the GIL while Python is exiting.
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

def repeat(call):
    while True:
        call()

dataset = Toy().dataset()
loader, store = loader_of(dataset), sb.FeatureStore.open(RELEASE / "plain")
predictor = sb.Predictor(RELEASE / "plain.safetensors", sb.Dataset.open(RELEASE / "plain"))
for call in (
    lambda: list(loader),
    lambda: store.fetch(np.zeros(5000, int)),
    lambda: store.fetch(SlowIds()),
    lambda: predictor.predict([1, 2]),
    lambda: sb.Session(dataset, threads=1).fit(dataset, epochs=10**6),
    lambda: sb.Session(dataset, threads=1).fit(dataset, epochs=1, on_epoch=spin),
):
    threading.Thread(target=repeat, args=(call,), daemon=True).start()
sys.modules["last"] = types.ModuleType("last")
sys.modules["last"].held = SlowExit()
time.sleep(0.5)
"""


class ExitTest(Case):
    def test_python_exits_while_daemon_threads_are_in_calls(self) -> None:
        run = subprocess.run(
            [sys.executable, "-c", PROGRAM],
            cwd=Path(__file__).parent,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual((run.returncode, run.stderr), (0, ""))
