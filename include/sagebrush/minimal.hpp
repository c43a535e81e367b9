#pragma once

// What a hand-written loop needs to train GraphSAGE with neighbour sampling. It compiles in much
// less time than sagebrush.hpp, which adds Dataset, fit(), and the other layers and samplers.

#include "sagebrush/backend/context.hpp"
#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/nn/graph_sage.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/optimizers.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/store/feature_store.hpp"
