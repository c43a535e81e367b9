#pragma once

#include "flags.hpp"

namespace cli {

void evaluate(Flags& flags);
void export_model(Flags& flags);
void import_folder(Flags& flags);
void info(Flags& flags);
void partition(Flags& flags);
void predict(Flags& flags);
void train(Flags& flags);

}  // namespace cli
