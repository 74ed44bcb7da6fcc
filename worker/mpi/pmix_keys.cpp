#include "worker/mpi/pmix_keys.h"

#include <pmix.h>
#include <unistd.h>

#include "common/text.h"
#include "worker/mpi/rank_map.h"

namespace pilot {
namespace {

void check_pmix(pmix_status_t status, std::string_view call) {
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
        fail("{} failed: {}", call, PMIx_Error_string(status));
}

class Keys {
public:
    Keys() = default;
    Keys(const Keys&) = delete;
    Keys& operator=(const Keys&) = delete;
    ~Keys() {
        for (pmix_info_t& info : infos_) PMIx_Value_destruct(&info.value);
    }

    void add(const char* key, const void* value, pmix_data_type_t type) {
        check_pmix(PMIx_Info_load(&infos_.emplace_back(), key, value, type), key);
    }
    void add(const char* key, const std::string& text) { add(key, text.c_str(), PMIX_STRING); }
    void add(const char* key, std::uint32_t number) { add(key, &number, PMIX_UINT32); }
    void add(const char* key, std::uint16_t number) { add(key, &number, PMIX_UINT16); }
    void add_rank(const char* key, pmix_rank_t rank) { add(key, &rank, PMIX_PROC_RANK); }
    void add_flag(const char* key, bool is_set) { add(key, &is_set, PMIX_BOOL); }
    void add(const char* key, Keys& nested) {
        const pmix_data_array_t array{
            .type = PMIX_INFO, .size = nested.size(), .array = nested.data()};
        add(key, &array, PMIX_DATA_ARRAY);
    }
    void add_compressed(const char* key, const std::string& list,
                        pmix_status_t (*compress)(const char*, char**)) {
        char* compressed = nullptr;
        check_pmix(compress(list.c_str(), &compressed), key);
        const std::unique_ptr<char, void (*)(void*)> owned(compressed, std::free);
        add(key, compressed, PMIX_REGEX);
    }

    pmix_info_t* data() { return infos_.data(); }
    std::size_t size() const { return infos_.size(); }

private:
    std::vector<pmix_info_t> infos_;
};

std::string ranks_of(const RankMap& rank_map, std::uint32_t part) {
    std::vector<std::string> ranks;
    ranks.reserve(rank_map.count_of(part));
    for (std::uint32_t local = 0; local < rank_map.count_of(part); ++local)
        ranks.push_back(std::to_string(rank_map.first_of(part) + local));
    return join(ranks, ",");
}

void describe_world(Keys& keys, const std::string& nspace, const wire::ToPmix::Register& world,
                    const RankMap& rank_map) {
    std::vector<std::string> nodes;
    std::vector<std::string> ranks;
    for (const auto& part : world.launch().parts()) {
        ranks.push_back(ranks_of(rank_map, static_cast<std::uint32_t>(nodes.size())));
        nodes.push_back(part.node());
    }
    keys.add_compressed(PMIX_NODE_MAP, join(nodes, ","), PMIx_generate_regex);
    keys.add_compressed(PMIX_PROC_MAP, join(ranks, ";"), PMIx_generate_ppn);
    keys.add(PMIX_JOBID, nspace);
    for (const char* const key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS})
        keys.add(key, rank_map.size());
    keys.add(PMIX_JOB_NUM_APPS, static_cast<std::uint32_t>(world.program_starts_size() + 1));
    keys.add(PMIX_NUM_NODES, rank_map.parts());
    keys.add(PMIX_LOCAL_SIZE, rank_map.local_count());
    keys.add(PMIX_LOCAL_PEERS, ranks[rank_map.own_part()]);
    keys.add(PMIX_TMPDIR, world.directory());
    keys.add(PMIX_NSDIR, world.directory());
    keys.add_flag(PMIX_TDIR_RMCLEAN, true);
    keys.add_flag(PMIX_NODE_OVERSUBSCRIBED, world.oversubscribed());

    const std::vector<std::uint32_t> program_starts(world.program_starts().begin(),
                                                    world.program_starts().end());
    for (std::uint32_t local = 0; local < rank_map.local_count(); ++local) {
        const std::uint32_t rank = rank_map.first_local() + local;
        Keys own;
        own.add_rank(PMIX_RANK, rank);  // must come first
        own.add_rank(PMIX_GLOBAL_RANK, rank);
        for (const char* const key : {PMIX_LOCAL_RANK, PMIX_NODE_RANK})
            own.add(key, static_cast<std::uint16_t>(local));
        own.add(PMIX_NODEID, rank_map.own_part());
        own.add(PMIX_HOSTNAME, nodes[rank_map.own_part()]);
        own.add(PMIX_APPNUM, program_number(program_starts, rank));
        keys.add(PMIX_PROC_DATA, own);
    }
}

std::string admit_rank(const pmix_proc_t& process) {
    check_pmix(
        PMIx_server_register_client(&process, ::geteuid(), ::getegid(), nullptr, nullptr, nullptr),
        "PMIx_server_register_client");
    char** entries = nullptr;
    check_pmix(PMIx_server_setup_fork(&process, &entries), "PMIx_server_setup_fork");
    std::string variables;
    for (char** entry = entries; *entry != nullptr; ++entry) {
        variables.append(*entry).push_back('\0');
        std::free(*entry);
    }
    std::free(static_cast<void*>(entries));
    return variables;
}

}  // namespace

void initialise_pmix(pmix_server_module_t& module, const Path& directory, const std::string& host) {
    Keys keys;
    keys.add(PMIX_SERVER_TMPDIR, directory);
    keys.add(PMIX_SYSTEM_TMPDIR, directory);
    keys.add(PMIX_HOSTNAME, host);
    check_pmix(PMIx_server_init(&module, keys.data(), keys.size()), "PMIx_server_init");
}

wire::FromPmix register_world(const std::string& nspace, const wire::ToPmix::Register& world) {
    wire::FromPmix reply;
    reply.set_nspace(nspace);
    try {
        const RankMap rank_map(world.launch());
        Keys keys;
        describe_world(keys, nspace, world, rank_map);
        check_pmix(
            PMIx_server_register_nspace(nspace.c_str(), static_cast<int>(rank_map.local_count()),
                                        keys.data(), keys.size(), nullptr, nullptr),
            "PMIx_server_register_nspace");
        for (std::uint32_t local = 0; local < rank_map.local_count(); ++local) {
            reply.mutable_registered()->add_variables(
                admit_rank(process_named(nspace, rank_map.first_local() + local)));
        }
    } catch (const Error& error) {
        reply.mutable_registered()->set_failure(error.what());
    }
    return reply;
}

pmix_proc_t process_named(const std::string& nspace, std::uint32_t rank) {
    pmix_proc_t process{.rank = rank};
    nspace.copy(std::data(process.nspace), PMIX_MAX_NSLEN);
    return process;
}

}  // namespace pilot
