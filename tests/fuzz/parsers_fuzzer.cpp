#include "tests/fuzz/parsers.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    pilot::fuzz::try_parser({data, size});
    return 0;
}
