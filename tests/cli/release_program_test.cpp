// The program, on the files that release 0.1.0 wrote.

#include <sagebrush/io/npy.hpp>

#include "run_program.hpp"
#include "support/release.hpp"

TEST_CASE("The program predicts with the release's models, and resumes its checkpoint") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::fs::copy(test::released(""), work.path(), test::fs::copy_options::recursive);
  const auto run = [&](const std::string& words) {
    const test::Ran ran = run_program(work, words);
    INFO(words << ": " << ran.err);
    REQUIRE(ran.status == 0);
  };
  const auto logit_error = [&](const char* data, const char* model, const char* logits) {
    run(sb::detail::text("predict ", data, " --model ", model, ".safetensors --out out.npy"));
    return test::relative_error(sb::load_npy<float>(work / "out.npy"),
                                sb::load_npy<float>(test::released(logits)));
  };
  CHECK(logit_error("plain", "plain", "plain.logits.npy") < 1e-5);
  CHECK(logit_error("packed", "standardized", "standardized.logits.npy") < 1e-5);
  CHECK(logit_error("targets", "regression", "regression.logits.npy") < 1e-5);
  CHECK(logit_error("images", "images", "images.logits.npy") < 1e-5);

  run("predict packed --model standardized.safetensors --out out.csv");
  CHECK(test::lacking(test::read_file(work / "out.csv"), {"\nn59,dog,0.48"}) == test::nothing);

  run("train plain --resume checkpoint.safetensors");
  CHECK(logit_error("plain", "checkpoint", "plain.logits.npy") < 1e-4);
}
