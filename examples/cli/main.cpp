// The sagebrush program: picks the command, and turns every failure into one message.

#include <malloc.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <new>
#include <sagebrush/core/version.hpp>
#include <string>
#include <string_view>

#include "commands.hpp"
#include "interrupt.hpp"
#include "launch.hpp"
#include "message.hpp"
#include "output.hpp"
#include "spelling.hpp"
#include "values.hpp"

namespace {

constexpr int bad_input = 1;
constexpr int bad_usage = 2;

struct Command {
  const char* name;
  const char* summary;
  const char* examples;  ///< A line for each.
  void (*run)(cli::Flags& flags);
};

constexpr std::array commands = {
    Command{"import", "Turn tables, arrays or images into a dataset",
            "  sagebrush import --edges cites.csv --features papers.csv papers\n"
            "  sagebrush import --edges ratings.csv --edges-time timestamp movies\n"
            "  sagebrush import papers papers-small --dtype fp16\n",
            cli::import_folder},
    Command{"info", "Check and describe a dataset or a model",
            "  sagebrush info papers\n"
            "  sagebrush info papers.model --json\n",
            cli::info},
    Command{"train", "Train a model of nodes, links or graphs",
            "  sagebrush train papers --save papers.model\n"
            "  sagebrush train papers --arch gat --fanouts 15,10 --epochs 20 --memory 2GiB\n"
            "  sagebrush train movies --task links --save movies.model\n",
            cli::train},
    Command{"evaluate", "Score a saved model on a dataset",
            "  sagebrush evaluate papers --model papers.model --split val\n", cli::evaluate},
    Command{"predict", "Write a saved model's outputs, embeddings or recommendations",
            "  sagebrush predict papers --model papers.model --out classes.csv\n"
            "  sagebrush predict papers --model papers.model --embeddings --out vectors.npy\n"
            "  sagebrush predict movies --model movies.model --top-k 10 --out best.csv\n",
            cli::predict},
    Command{"export", "Write a saved model's weights for PyTorch, PyG or TGraphX",
            "  sagebrush export papers.model --as pyg --out weights.safetensors\n",
            cli::export_model},
    Command{"partition", "Cut a graph into even parts with few edges between them",
            "  sagebrush partition papers --parts 4 --out papers.partition\n", cli::partition},
};

void print_commands() {
  cli::print_line("Trains graph neural networks on node features larger than memory.\n",
                  "Usage: sagebrush COMMAND [--help | OPTIONS], or sagebrush --version\n");
  for (const Command& command : commands)
    cli::print_line("  ", std::left, std::setw(11), command.name, command.summary);
  cli::print_line("\nEach command's --help has examples and lists its flags.");
}

void dispatch(const cli::Names& words) {
  const std::string first = words.empty() ? "" : words.front();
  // Only these are shared out. In another command, ranks would fight over the same files.
  if (first != "train" && first != "evaluate" && first != "predict" && cli::is_launched_follower())
    return;
  if (first == "--help" || first == "-h") {
    print_commands();
    return;
  }
  if (first == "--version") {
    cli::print_line(sagebrush::version);
    return;
  }
  cli::Names names;
  for (const Command& command : commands) {
    names.emplace_back(command.name);
    if (first != command.name) continue;
    cli::Flags flags(command.name, cli::text(command.summary, "\n\nExamples:\n", command.examples),
                     {words.begin() + 1, words.end()});
    command.run(flags);
    return;
  }
  const std::string list = cli::joined(names, "|");
  if (words.empty()) throw cli::UsageError("name a command: " + list);
  names.insert(names.end(), {"--help", "--version"});
  throw cli::UsageError(
      cli::text("'", first, "' is not a command (", list, ")", cli::suggestion(first, names)));
}

/// The library's cures for too little memory end with settings that only train has flags for.
std::string_view without_training_cures(std::string_view message) {
  const std::size_t cure = message.rfind("; raise the budget");
  return cure == std::string_view::npos ? message
                                        : message.substr(0, message.find(", or lower the ", cure));
}

}  // namespace

int main(int argc, char** argv) {
  // A closed pipe and a file size limit become errors from the write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  cli::clean_up_on_interrupt();
#ifdef M_MMAP_THRESHOLD
  // glibc would otherwise keep freed blocks of up to 32 MiB resident, outside the budget.
  ::mallopt(M_MMAP_THRESHOLD, 128 * 1024);  // NOLINT(concurrency-mt-unsafe): no threads yet
  // It would also reserve 64 MiB of addresses for each thread's heap, which ulimit -v counts.
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): no threads yet
#endif
  const bool trains = argc > 1 && argv[1] == std::string_view("train");
  try {
    dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const cli::UsageError& error) {
    const bool asks = std::string_view(error.what()).ends_with('?');
    std::fprintf(stderr, "sagebrush: %s%s --help\n", error.what(), asks ? " See" : "; see");
    return bad_usage;
  } catch (const cli::Interrupted& stop) {
    std::fprintf(stderr, "sagebrush: %s\n", stop.what());
    return cli::interrupt_status();
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "sagebrush: out of memory; %s\n",
                 trains ? "lower --batch-size or --fanouts"
                        : "lower --memory, or raise the process's limits");
  } catch (const std::exception& error) {
    const std::string_view message = trains ? error.what() : without_training_cures(error.what());
    std::fprintf(stderr, "sagebrush: %.*s\n", static_cast<int>(message.size()), message.data());
  }
  return bad_input;
}
