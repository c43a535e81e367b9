// Prints what the build gave it.

#include <cstdio>

#ifdef SAGEBRUSH_HAS_METIS
extern "C" int METIS_PartGraphKway();
#endif

int main() {
#if defined(OWN_JSON) && defined(OWN_EIGEN)
  std::puts("own libraries");
#endif
#ifdef SAGEBRUSH_HAS_METIS
  std::printf("METIS says %d\n", METIS_PartGraphKway());
#endif
  std::puts("done");
}
