"""What each tutorial must leave in its folder and print. The files are read without Sagebrush."""

import csv
import gzip
import re
import struct
import sys
from array import array
from collections import Counter
from pathlib import Path


def require(holds: bool, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}")
    if not holds:
        sys.exit(1)


def figure(pattern: str, printed: str) -> float:
    """The number that first follows `pattern`, which starts a line."""
    found = re.search(rf"^{pattern} +(-?[\d.]+)", printed, re.MULTILINE)
    if not found:
        sys.exit(f"FAILED: no line of the output matches '{pattern}'")
    return float(found[1])


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def voxels(path: Path) -> bytes:
    """Of a little-endian NIfTI-1 file of uint8."""
    data = gzip.decompress(path.read_bytes())
    return data[int(struct.unpack_from("<f", data, 108)[0]) :]


def floats(path: Path) -> list[float]:
    """Of a version 1 .npy file of float32."""
    data = path.read_bytes()
    return array("f", data[10 + struct.unpack_from("<H", data, 8)[0] :]).tolist()


def check_scans(folder: Path, printed: str) -> None:
    accuracy = figure("best epoch .* test accuracy", printed)
    require(accuracy > 0.35, f"a test accuracy of {accuracy}, where the commonest class has 0.26")

    atlas, predicted = voxels(folder / "atlas.nii.gz"), voxels(folder / "map.nii.gz")
    agree = [given == got for given, got in zip(atlas, predicted, strict=True) if given != 0]
    share = sum(agree) / len(agree)
    require(share > 0.45, f"the map has the atlas's region in {share:.2f} of the labelled voxels")
    require(voxels(folder / "new-map.nii.gz") == predicted, "a scan with no mask gets the same map")
    require((folder / "map.png").read_bytes().startswith(b"\x89PNG"), "the picture is a PNG file")
    require(len(table(folder / "patches.csv")) == 3400, "the table has a row for each patch")


def check_recommendations(folder: Path, printed: str) -> None:
    recall = figure("test +MRR .* Recall@20", printed)
    popular = figure("test popularity .* Recall@20", printed)
    require(
        recall > 1.2 * popular > 0.12, f"a Recall@20 of {recall}, against popularity's {popular}"
    )

    rated = {(row["userId"], row["movieId"]) for row in table(folder / "ratings.csv")}
    best = [(row["id"], row["target"]) for row in table(folder / "best.csv")]
    each = Counter(user for user, _ in set(best))
    require(each == {user: 10 for user, _ in rated}, "every user gets ten different movies")
    require(rated.isdisjoint(best), "no user has rated a recommended movie")
    raters = Counter(movie for _, movie in rated)
    obscure = sum(raters[movie] <= 2 for _, movie in best) / len(best)
    require(obscure < 0.03, f"{obscure:.3f} of them have at most two ratings, as half of all do")
    require(len({movie for _, movie in best}) > 200, "users get different lists")

    titles = re.findall(r"^(\d+),.*\(\d{4}\)", printed, re.MULTILINE)
    first = [movie for user, movie in best if user == "1"][:5]
    require(titles == first, "the printed titles are user 1's five best")
    nodes = len(each) + len(raters)
    require(len(table(folder / "vectors.csv")) == nodes, "every user and movie has a vector")


def check_own_model(folder: Path, printed: str) -> None:
    values = floats(folder / "logits.npy")
    rows = [values[start : start + 5] for start in range(0, len(values), 5)]
    right = [row.index(max(row)) == node % 5 for node, row in enumerate(rows)][-1000:]
    accuracy = sum(right) / 10  # The demo's last 1,000 nodes are its test nodes.
    require(accuracy > 90, f"the loaded model gets {accuracy}% of the test nodes right")
    require(abs(accuracy - figure("test accuracy", printed)) < 0.25, "so did the trained model")

    served = figure("the stored node: class 2, with the logit", printed)
    require(abs(served - rows[3007][2]) < 1e-3, "the predictor agrees with infer")
    new = figure("a new node like it: class 2, with the logit", printed)
    require(
        0 < abs(new - served) < 1, "a copy of the node gets a logit that is near, but not equal"
    )
