#pragma once

// All that training on nodes needs. A hand-written loop may need only minimal.hpp, which compiles
// faster. To keep builds short, these are included by name:
//
//   core/eigen.hpp, backend/reference.hpp           Eigen maps, and the backend that uses them
//   data/verify.hpp                                 checking a prepared dataset for damage
//   data/import.hpp, store/staging.hpp              preparing a dataset, and copying one to a disk
//   store/ragged_writer.hpp, store/live_writer.hpp  rows that vary in length, and rows that change
//   model/network.hpp, model/session.hpp            models that are chosen at run time
//   task/link_task.hpp, train/fit_links.hpp         link prediction and unsupervised training
//   dist/embedding.hpp                              trainable embedding tables
//   train/recorder.hpp                              metrics, traces and reports of a run
//   train/saved_model.hpp                           saving; also {export,import}_weights.hpp

#include "sagebrush/backend/context.hpp"
#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/version.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/data/standardize.hpp"
#include "sagebrush/dist/replicas.hpp"
#include "sagebrush/graph/edge_rows.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/graph/subgraph.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/io/output_claim.hpp"
#include "sagebrush/nn/checkpoint.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/gat_layer.hpp"
#include "sagebrush/nn/gcn_layer.hpp"
#include "sagebrush/nn/graph_sage.hpp"
#include "sagebrush/nn/layer_norm.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/lr_schedule.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/nn/pairs.hpp"
#include "sagebrush/nn/pooling.hpp"
#include "sagebrush/nn/readout.hpp"
#include "sagebrush/nn/sage_layer.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/nn/tensor_graph_sage.hpp"
#include "sagebrush/nn/window_pooling.hpp"
#include "sagebrush/sample/cluster_sampler.hpp"
#include "sagebrush/sample/full_sampler.hpp"
#include "sagebrush/sample/graph_sampler.hpp"
#include "sagebrush/sample/labor_sampler.hpp"
#include "sagebrush/sample/layer_samplers.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/sample/saint_sampler.hpp"
#include "sagebrush/sample/temporal_sampler.hpp"
#include "sagebrush/store/feature_store.hpp"
#include "sagebrush/store/metadata.hpp"
#include "sagebrush/train/control_variates.hpp"
#include "sagebrush/train/evaluate.hpp"
#include "sagebrush/train/fit.hpp"
#include "sagebrush/train/inference.hpp"
