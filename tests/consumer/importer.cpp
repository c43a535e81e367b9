#include <sagebrush/data/import.hpp>
#include <sagebrush/data/verify.hpp>

int main(int count, char** words) {
  if (count != 3) return 2;
  const sagebrush::ImportSummary summary = sagebrush::import_dataset(words[1], words[2]);
  return summary.edges != 0 && sagebrush::verify_dataset(words[2]) != 0 ? 0 : 1;
}
