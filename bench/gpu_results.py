"""What gpu_check.py leaves behind: summary.md, and one archive of the logs."""

import io
import tarfile
import threading
from pathlib import Path
from typing import Any

Record = dict[str, Any]

LOG_BYTES = 1 << 20


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return [*(f"| {' | '.join(line)} |" for line in cells), ""] if rows else []


def shortened(text: str, most: int) -> str:
    """The start has the first error, and the end has the last words."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


class Results:
    """Both files are rewritten after each part, so a run that is killed leaves what it had."""

    def __init__(self, folder: Path, heading: str) -> None:
        self.folder, self.heading = folder, heading
        self.parts: list[list[str]] = []
        self.logs: dict[str, str] = {}
        self.kernels: list[Record] = []
        self.steps: list[Record] = []
        self.lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    def note(self, part: str, outcome: str, detail: str, log: str = "") -> None:
        with self.lock:
            self.parts.append([part, outcome, detail])
            if log:
                self.logs[f"{part.replace(' ', '-')}.log"] = shortened(log, LOG_BYTES)
            print(f"gpu-check: {part}: {outcome}, {detail}", flush=True)
            self.save()

    def passed(self) -> bool:
        return all(outcome in ("passed", "SKIPPED") for _, outcome, _ in self.parts)

    def save(self) -> None:
        draft = self.folder / "draft"
        draft.write_text(self.summary())
        draft.replace(self.folder / "summary.md")
        with tarfile.open(draft, "w:gz", compresslevel=1) as archive:
            for name, text in self.logs.items():
                member = tarfile.TarInfo(f"logs/{name}")
                member.size = len(data := text.encode())
                archive.addfile(member, io.BytesIO(data))
        draft.replace(self.folder / "logs.tar.gz")

    def kernel_rows(self) -> list[list[str]]:
        return [
            [k["kernel"], k.get("row", ""), f"{k['gb_per_s']:.4g}", f"{k.get('of_copy', 1):.0%}"]
            for k in self.kernels
        ]

    def step_rows(self) -> list[list[str]]:
        pyg = {(s["workload"], s["precision"]): s for s in self.steps if s.get("peer") == "pyg"}
        rows = []
        for s in self.steps:
            peer = pyg.get((s["workload"], s["precision"]))
            sampler = f"Sagebrush, sampling on the {s.get('sampler', '').upper()}"
            rows.append(
                [
                    s["workload"],
                    f"{s['peer']}, on blocks made beforehand" if "peer" in s else sampler,
                    s["precision"],
                    f"{s['rows']:.0f}",
                    f"{s['step_ms']:.2f}",
                    f"{peer['step_ms'] / s['step_ms']:.2f}" if peer else "",
                    "" if s.get("busy") is None else f"{s['busy']:.0%}",
                    f"{s['with_sampling_ms']:.2f}" if "with_sampling_ms" in s else "",
                ]
            )
        return rows

    def summary(self) -> str:
        steps = ["Workload", "Library", "Precision", "Input rows", "Step, ms"]
        steps += ["Times PyG (target 3)", "GPU use (target 95%)", "With sampling in Python, ms"]
        lines = [
            "# gpu-check\n",
            f"{self.heading}\n",
            *table(["Part", "Outcome", ""], self.parts),
            *table(["Kernel", "Row", "GB/s", "Of a copy (target 85%)"], self.kernel_rows()),
            *table(steps, self.step_rows()),
        ]
        return "\n".join(lines)
