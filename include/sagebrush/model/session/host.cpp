// Compiles Session's models for the backends that compute on the host.

#include <memory>

#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/backend/reference.hpp"
#include "sagebrush/model/session/network_on.hpp"

namespace sagebrush::detail {

std::unique_ptr<AnyNetwork> make_host_network(const ModelSpec& spec,
                                              const SessionOptions& options) {
  if (options.backend == BackendKind::reference)
    return std::make_unique<NetworkOn<Reference, float>>(spec, options);
  const Cpu::Options backend{.isa = options.isa};
  if (options.precision == Precision::bf16)
    return std::make_unique<NetworkOn<Cpu, bf16>>(spec, options, backend);
  if (options.precision == Precision::fp16)
    return std::make_unique<NetworkOn<Cpu, fp16>>(spec, options, backend);
  return std::make_unique<NetworkOn<Cpu, float>>(spec, options, backend);
}

}  // namespace sagebrush::detail
