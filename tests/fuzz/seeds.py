"""Writes the first inputs of a fuzzer: seeds.py NAME FOLDER."""

import gzip
import sys
import zipfile
from pathlib import Path

ARRAYS = Path(__file__).parent.parent / "fixtures/arrays"
PRODUCERS = ARRAYS.parent / "producers"

# For any target that seeds() does not name.
TEXT = [
    b'\xef\xbb\xbfTitle\r\n\r\nSource,Target,weight\r\n"a ""b""",3.0,1e-3\r\n7,8,\r\n',
    b"# A comment\n1 2\n2\t3 0.5\n",
    "id;x;label\n1;0,5;caf\u00e9\n".encode("utf-16"),
    b"%%MatrixMarket matrix coordinate real symmetric\n% A comment\n3 3 2\n2 1 0.5\n3 3 1\n",
    b"id,a,split,class\n2,0.5,train,x\n1,NA,val,y\na,1,test,x\n",
    b"1\n0\n1\n1\n",
    b'id,feat,label\n0,"[0.5, 1]",red;blue\n1,"[2, 3]",blue\n2,,"[\'a\']"\n',
    b"node_id,feature_id,value\n0,2,1.0\n0,5,1\n1,1,2\n",
    b",a,b,c\na,0,1,0\nb,1,0,2\nc,0,1,0\n",
    b"user_id,item_id,Type\n1,2,Undirected\n2,3,Undirected\n",
    b'{"source": 1, "target": "a", "x": [1, {"y": null}]}\n{"target": 2, "source": 1.0}\n',
    b'{"0": [2, 5], "1": [1], "2": [], "train": [0]}',
    b'{"directed": false, "nodes": [{"id": 1, "a": 2}], "links": [{"source": 1, "target": 2}]}',
    b'<graphml><key id="d" for="all" attr.name="weight"><default>2</default></key><graph>'
    b'<node id="a"><data key="d">1</data></node><edge source="a" target="1"/></graph></graphml>',
    b"% A comment\n3 1 011\n4 2 7\n5 1 7\n6\n",
]
METADATA = [
    b'{"shape": [2, 2], "dtype": "torch.float32", "num_nodes": 2, "note": "\\u00e9\\n"}',
    b"---\ngraph: # note\n  nodes:\n  - num: 4\n    type: null\n  edges: [{path: 'a''b'}]\n",
    b"a: &a {domain: node, path: p}\ngraph: {nodes: [{num: 2}], edges: [*a]}\nfeature_data:\n"
    b"- {<<: *a, name: feat}\n- <<: [*a]\n  name: >\n    feat\n    two\n",
]
SPARSE = [
    b"csr\n\2\3\n\0\1\3\n\2\0\1\n\7\7\7",
    b"csc\n\3\2\n\0\1\3\n\2\0\1\n\7\7\7",
    b"coo\n\2\3\n\0\1\n\2\0\n\7\7",
]


def members(pattern: str, suffix: str, folder: Path = ARRAYS) -> list[bytes]:
    archives = [zipfile.ZipFile(p) for p in folder.glob(pattern) if zipfile.is_zipfile(p)]
    return [z.read(name) for z in archives for name in z.namelist() if name.endswith(suffix)]


def npy(header: str, data: bytes) -> bytes:
    return b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little") + header.encode() + data


TU = b"1, 2\n2, 1\n3, 4\n|1\n1\n2\n2\n|-1\n1\n|0\n3\n3\n0\n|.5,1\n2,3\n4,5\n6,7\n"
SCAN = (
    b'{"version":1,"image":"a.nii","mask":"","patient":"p","size":[9,8,7],"first_node":0,"nodes":4,'
    b'"patch":[4,4,2],"stride":[2,4,3],"unlabelled":0,"geometry":{"pixdim":[1,1.5,2]}}'
)


def pickles() -> list[bytes]:
    """The last is OGB's splits, after a long string that is pushed and popped."""
    [splits] = members("**/split_dict.pt", "data.pkl", PRODUCERS)
    long_string = b"X" + (66_000).to_bytes(4, "little") + bytes(66_000) + b"0"
    produced = members("**/*", "data.pkl", PRODUCERS)
    return [*members("*.pt", "data.pkl"), *produced, long_string + splits]


def seeds(name: str) -> list[bytes]:
    tensors = (ARRAYS / "types.safetensors").read_bytes()
    data = 8 + int.from_bytes(tensors[:8], "little")
    fortran = npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2)}", bytes(24))
    return {
        "gzip": [gzip.compress(TEXT[0] * 9) + gzip.compress(TEXT[1])],
        "metadata": [*METADATA, (PRODUCERS / "graphbolt/metadata.yaml").read_bytes()],
        "npy": [fortran, *members("*.npz", ".npy")],
        "pickle": pickles(),
        "safetensors": [tensors, tensors[8:data] + b"\0" + tensors[data:]],
        "scan_index": [SCAN],
        "sparse": SPARSE,
        "tu_folder": [TU],
        "zip": [p.read_bytes() for p in ARRAYS.iterdir() if zipfile.is_zipfile(p)],
    }.get(name, TEXT)


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(sys.argv[1])):
        (folder / f"seed-{number}").write_bytes(seed)
