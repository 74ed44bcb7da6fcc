#include "worker/mpi/pmix_server.h"

#include <pmix_server.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <mutex>
#include <span>

#include "common/os/spawn.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/pmix.pb.h"
#include "proto/transport/link.h"
#include "worker/mpi/pmix_keys.h"

namespace pilot {
namespace {

/// What libpmix's thread and ours share. Its callbacks have no argument to carry it.
class Server {
public:
    explicit Server(Fd socket) : agent_(std::move(socket)) { instance = this; }

    static inline Server* instance = nullptr;

    /// Returns once the agent can read it, so that it knows before the rank goes on.
    void tell(const wire::FromPmix& message) {
        const std::scoped_lock lock(sending_);
        agent_.send(message);
        for (pollfd ready{.fd = agent_.descriptor(), .events = POLLOUT}; agent_.is_backed_up();
             agent_.flush())
            ::poll(&ready, 1, -1);
    }

    void ask(wire::FromPmix message, pmix_modex_cbfunc_t callback, void* context) {
        {
            const std::scoped_lock lock(calling_);
            message.set_call(++last_call_);
            calls_[message.nspace()][last_call_] = {callback, context};
        }
        tell(message);
    }

    void serve() {
        for (pollfd ready{.fd = agent_.descriptor(), .events = POLLIN}; agent_.fill();
             ::poll(&ready, 1, -1)) {
            for (wire::ToPmix message; agent_.take(message);) obey(message);
        }
    }

private:
    struct Call {
        pmix_modex_cbfunc_t callback;
        void* context;
    };

    void obey(const wire::ToPmix& message) {
        if (message.has_register_world())
            tell(register_world(message.nspace(), message.register_world()));
        if (message.has_answer()) answer(message.nspace(), message.answer());
        if (message.has_serve()) serve_rank(message.nspace(), message.serve());
        if (!message.deregister()) return;
        // Calls that were never answered are dropped: libpmix frees what they refer to.
        PMIx_server_deregister_nspace(message.nspace().c_str(), nullptr, nullptr);
        const std::scoped_lock lock(calling_);
        calls_.erase(message.nspace());
    }

    void answer(const std::string& nspace, const wire::ToPmix::Answer& reply) {
        std::unique_lock lock(calling_);
        const auto call = calls_[nspace].extract(reply.call());
        lock.unlock();
        if (!call) return;
        auto* const data = new std::string(reply.data());
        const auto release = [](void* owned) { delete static_cast<std::string*>(owned); };
        call.mapped().callback(PMIX_SUCCESS, data->data(), data->size(), call.mapped().context,
                               release, data);
    }

    static void serve_rank(const std::string& nspace, const wire::Exchange::Fetch& fetch) {
        auto* const reply = new wire::FromPmix();
        reply->set_nspace(nspace);
        *reply->mutable_served() = fetch;
        const auto send_data = [](pmix_status_t /*status*/, char* data, std::size_t size,
                                  void* context) {
            const std::unique_ptr<wire::FromPmix> message(static_cast<wire::FromPmix*>(context));
            if (size > 0) message->set_data(data, size);
            instance->tell(*message);
        };
        const pmix_proc_t process = process_named(nspace, fetch.rank());
        const pmix_status_t status = PMIx_server_dmodex_request(&process, send_data, reply);
        if (status != PMIX_SUCCESS) send_data(status, nullptr, 0, reply);
    }

    Link agent_;
    std::mutex sending_;
    std::mutex calling_;
    std::map<std::string, std::map<std::uint64_t, Call>> calls_;  // by namespace
    std::uint64_t last_call_ = 0;
};

wire::FromPmix about(const pmix_proc_t& process) {
    wire::FromPmix message;
    message.set_nspace(std::data(process.nspace));
    message.set_rank(process.rank);
    return message;
}

pmix_status_t on_connected(const pmix_proc_t* process, void* /*object*/, pmix_op_cbfunc_t /*done*/,
                           void* /*context*/) {
    wire::FromPmix message = about(*process);
    message.set_connected(true);
    Server::instance->tell(message);
    return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_finalized(const pmix_proc_t* process, void* /*object*/, pmix_op_cbfunc_t /*done*/,
                           void* /*context*/) {
    wire::FromPmix message = about(*process);
    message.set_finalized(true);
    Server::instance->tell(message);
    return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_abort(const pmix_proc_t* process, void* /*object*/, int code, const char* /*text*/,
                       pmix_proc_t* /*targets*/, std::size_t /*count*/, pmix_op_cbfunc_t /*done*/,
                       void* /*context*/) {
    wire::FromPmix message = about(*process);
    message.set_aborted(code);
    Server::instance->tell(message);
    return PMIX_SUCCESS;  // and never completed: the rank waits until all are ended
}

pmix_status_t on_fence(const pmix_proc_t* processes, std::size_t count, const pmix_info_t* /*info*/,
                       std::size_t /*infos*/, char* data, std::size_t size,
                       pmix_modex_cbfunc_t done, void* context) {
    if (count == 0) return PMIX_ERR_BAD_PARAM;
    wire::FromPmix message = about(*processes);
    wire::FromPmix::Fence& fence = *message.mutable_fence();
    for (const pmix_proc_t& process : std::span(processes, count)) {
        if (message.nspace() != std::data(process.nspace)) return PMIX_ERR_NOT_SUPPORTED;
        fence.add_ranks(process.rank);
    }
    if (std::ranges::count(fence.ranks(), PMIX_RANK_WILDCARD) > 0) fence.clear_ranks();
    if (size > 0) message.set_data(data, size);
    std::free(data);  // libpmix has handed it over
    Server::instance->ask(std::move(message), done, context);
    return PMIX_SUCCESS;
}

pmix_status_t on_fetch(const pmix_proc_t* process, const pmix_info_t* /*info*/,
                       std::size_t /*infos*/, pmix_modex_cbfunc_t done, void* context) {
    // All that there is to know of a whole world was given when it was registered.
    if (process->rank >= PMIX_RANK_VALID) return PMIX_ERR_NOT_FOUND;
    wire::FromPmix message = about(*process);
    message.set_fetch(true);
    Server::instance->ask(std::move(message), done, context);
    return PMIX_SUCCESS;
}

// An error alone would leave the other ranks waiting for this one.
pmix_status_t on_spawn(const pmix_proc_t* process, const pmix_info_t* /*info*/,
                       std::size_t /*infos*/, const pmix_app_t* /*programs*/, std::size_t /*count*/,
                       pmix_spawn_cbfunc_t /*done*/, void* /*context*/) {
    wire::FromPmix message = about(*process);
    message.set_spawn_refused(true);
    Server::instance->tell(message);
    return PMIX_ERR_NOT_SUPPORTED;
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet
void prepare_environment(const Path& topology) {
    for (const auto& [name, value] : current_environment()) {
        if (name.starts_with("PMIX_")) ::unsetenv(name.c_str());
    }
    ::setenv("PMIX_MCA_gds", "hash", 1);  // the shared-memory stores cost four times the CPU
    ::setenv("PMIX_MCA_psec", "native", 1);
    // A copy of pilot carries the plug-ins of its own libpmix.
    const Path plug_ins = own_executable().parent_path().parent_path() / "lib/pilot/pmix";
    if (std::filesystem::is_directory(plug_ins)) ::setenv("PMIX_PKGLIBDIR", plug_ins.c_str(), 1);
    ::setenv("HWLOC_XMLFILE", topology.c_str(), 1);
    ::setenv("HWLOC_THISSYSTEM", "1", 1);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

Path topology_file(const NodeSettings& settings) { return settings.scratch / "topology.xml"; }

void run_pmix_server(const NodeSettings& settings, const Topology& topology, Fd socket) {
    const Path directory = settings.scratch / fmt::format("pmix-{}", ::getpid());
    make_private_directory(directory);
    topology.export_xml(directory / "topology.xml");
    std::filesystem::rename(directory / "topology.xml", topology_file(settings));
    prepare_environment(topology_file(settings));
    allow_many_descriptors();

    Server server(std::move(socket));
    pmix_server_module_t module{.client_connected = on_connected,
                                .client_finalized = on_finalized,
                                .abort = on_abort,
                                .fence_nb = on_fence,
                                .direct_modex = on_fetch,
                                .spawn = on_spawn};
    initialise_pmix(module, directory, settings.name);
    server.serve();
    std::filesystem::remove_all(directory);
    ::_exit(0);  // before libpmix's thread can call into a server that is gone
}

}  // namespace pilot
