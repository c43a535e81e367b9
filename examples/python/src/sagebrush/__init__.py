"""Graph neural networks on node features larger than memory. docs/python.md is the manual."""

from ._core import (
    BudgetError,
    ClusterSampler,
    Dataset,
    Epoch,
    Error,
    FastGcnSampler,
    FeatureStore,
    FeatureWriter,
    FullSampler,
    Graph,
    LaborSampler,
    LadiesSampler,
    Loader,
    NeighborSampler,
    Predictor,
    SaintSampler,
    Sampler,
    Session,
    TemporalSampler,
    version,
)
from .batch import Batch, Layer

__version__ = version

MiB = 1 << 20
GiB = 1 << 30

__all__ = [
    "Batch",
    "BudgetError",
    "ClusterSampler",
    "Dataset",
    "Epoch",
    "Error",
    "FastGcnSampler",
    "FeatureStore",
    "FeatureWriter",
    "FullSampler",
    "GiB",
    "Graph",
    "LaborSampler",
    "LadiesSampler",
    "Layer",
    "Loader",
    "MiB",
    "NeighborSampler",
    "Predictor",
    "SaintSampler",
    "Sampler",
    "Session",
    "TemporalSampler",
]
