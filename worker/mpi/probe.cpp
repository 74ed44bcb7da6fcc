#include "worker/mpi/probe.h"

#include <pmix.h>

#include "worker/mpi/pmix_keys.h"

namespace pilot {
namespace {

constexpr const char* kGreeting = "pilot.greeting";

void expect_success(pmix_status_t status, const char* step) {
    if (status != PMIX_SUCCESS) fail("{} failed: {}", step, PMIx_Error_string(status));
}

std::uint32_t number_of(const pmix_proc_t& own, std::uint32_t rank, const char* key) {
    const pmix_proc_t process = process_named(std::data(own.nspace), rank);
    pmix_value_t* value = nullptr;
    expect_success(PMIx_Get(&process, key, nullptr, 0, &value), "PMIx_Get");
    const std::uint32_t number = value->data.uint32;  // NOLINT(*-union-access)
    std::free(value);                                 // a number owns nothing
    return number;
}

}  // namespace

std::uint32_t greet_other_ranks() {
    pmix_proc_t own{};
    expect_success(PMIx_Init(&own, nullptr, 0), "PMIx_Init");
    pmix_value_t greeting{.type = PMIX_UINT32, .data = {.uint32 = own.rank}};
    expect_success(PMIx_Put(PMIX_GLOBAL, kGreeting, &greeting), "PMIx_Put");
    expect_success(PMIx_Commit(), "PMIx_Commit");
    expect_success(PMIx_Fence(nullptr, 0, nullptr, 0), "PMIx_Fence");
    const std::uint32_t size = number_of(own, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    for (std::uint32_t rank = 0; rank < size; ++rank) {
        if (number_of(own, rank, kGreeting) != rank)
            fail("rank {}'s greeting came out wrong", rank);
    }
    expect_success(PMIx_Fence(nullptr, 0, nullptr, 0), "PMIx_Fence");
    expect_success(PMIx_Finalize(nullptr, 0), "PMIx_Finalize");
    return size;
}

}  // namespace pilot
