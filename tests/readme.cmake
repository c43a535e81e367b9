# The README's program must be the one that the build compiles and the tests run.

file(READ ${ROOT}/README.md readme)
file(READ ${ROOT}/examples/quickstart.cpp program)
string(FIND "${readme}" "${program}" place)
if(place EQUAL -1)
  message(FATAL_ERROR "README.md and examples/quickstart.cpp differ; copy the program over")
endif()
