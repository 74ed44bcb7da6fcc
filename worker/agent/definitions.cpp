#include "worker/agent/definitions.h"

#include <unistd.h>

namespace pilot {
namespace {

Fd keep_in_memory(const char* name, const std::string& bytes) {
    Fd file = make_memory_file(name);
    write_all(file.get(), bytes, name);
    return file;
}

std::string path_for_workers(const Fd& file) {
    return fmt::format("/proc/{}/fd/{}", ::getpid(), file.get());
}

}  // namespace

void Definitions::define(const wire::JobDefinition& definition) {
    for (const std::string& obsolete : definition.obsolete_contexts()) contexts_.erase(obsolete);
    if (definition.has_environment()) {
        wire::CallContext call;
        const bool is_call = definition.spec().kind() == wire::JobSpec::CALL &&
                             call.ParseFromString(definition.environment());
        contexts_[definition.context()] = std::make_shared<Context>(
            is_call ? Context{call.environment(), keep_in_memory("a function", call.function())}
                    : Context{definition.environment()});
    }
    // A retry brings the script as it is by then.
    std::shared_ptr<const wire::JobDefinition>& known = jobs_[definition.id()];
    if (known && known->spec().script().text() == definition.spec().script().text()) return;

    struct Job {
        wire::JobDefinition definition;
        std::shared_ptr<const Context> context;
        Fd input;
        Fd script;
        std::shared_ptr<const wire::JobDefinition> former;  // whose files workers may yet open
    };
    const auto job =
        std::make_shared<Job>(Job{.context = contexts_.at(definition.context()), .former = known});
    job->definition.set_id(definition.id());
    job->definition.set_context(definition.context());
    job->definition.set_environment(job->context->environment);
    wire::JobSpec& spec = *job->definition.mutable_spec() = definition.spec();
    if (job->context->function) spec.set_function_path(path_for_workers(job->context->function));
    if (spec.has_input()) {
        const std::unique_ptr<std::string> input(spec.release_input());
        job->input = keep_in_memory("a job's input", *input);
        spec.set_input_path(path_for_workers(job->input));
    }
    if (spec.has_script()) {
        job->script = keep_in_memory("a script", spec.script().text());
        spec.mutable_script()->set_copy_path(path_for_workers(job->script));
    }
    known = {job, &job->definition};
}

}  // namespace pilot
