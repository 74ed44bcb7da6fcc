#include "bootstrap/remote/remote_install.h"

#include "bootstrap/remote/bundle.h"
#include "bootstrap/schedulers/replies.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// This stands before and after the introduction, since login scripts may print anything.
constexpr std::string_view kIntroductionMark = "\n-- pilot foothold --\n";
constexpr int kSshFailure = 255;

/// `program` is a word of sh. Returns nothing if it does not run there, and `complaint` then says
/// why.
std::optional<wire::RemoteInstall> ask_introduction(const Ssh& ssh, const std::string& program,
                                                    const PilotOptions& options,
                                                    std::string& complaint) {
    // A login shell finds the scheduler's commands.
    const CommandResult reply =
        ssh.run(fmt::format(R"(exec bash -lc 'exec "$0" relay --introduce "$1"' {} {})", program,
                            shell_quote(options.workdir.value_or("."))));
    complaint = failure_message(reply, "pilot");
    if (reply.status == kSshFailure || reply.timed_out)
        fail("cannot log in to {}: {}", ssh.destination(), failure_message(reply, "ssh"));
    if (reply.status == kExitFailure)
        fail("on {}: {}", ssh.destination(), replace_all(complaint, "pilot: ", ""));
    const std::size_t start = reply.out.find(kIntroductionMark) + kIntroductionMark.size();
    wire::RemoteInstall remote_install;
    if (!reply.ok() || !mentions(reply.out, {kIntroductionMark}) ||
        !remote_install.ParseFromString(
            reply.out.substr(start, reply.out.rfind(kIntroductionMark) - start)))
        return std::nullopt;
    return remote_install;
}

wire::RemoteInstall use_installed(const Ssh& ssh, const PilotOptions& options) {
    const std::string& path = options.remote_program.value();
    std::string complaint;
    const auto remote_install = ask_introduction(
        ssh, shell_quote(path.starts_with("~/") ? "." + path.substr(1) : path), options, complaint);
    if (!remote_install)
        fail("remote_program does not run on {}: {}", ssh.destination(), complaint);
    if (remote_install->protocol() != kProtocolVersion) {
        fail("{} on {} speaks protocol {}, and this pilot {}; use the same version at both ends",
             path, ssh.destination(), remote_install->protocol(), kProtocolVersion);
    }
    return *remote_install;
}

}  // namespace

wire::RemoteInstall install_remotely(const Ssh& ssh, const PilotOptions& options,
                                     const std::function<void(std::string_view)>& tell) {
    if (options.remote_program) return use_installed(ssh, options);
    const Bundle bundle = own_bundle();
    const std::string digest = digest_of(bundle);
    const std::string home = "\"${XDG_CACHE_HOME:-$HOME/.cache}\"/pilot/" + digest;
    std::string complaint;
    auto remote_install = ask_introduction(ssh, home + "/bin/pilot", options, complaint);
    if (remote_install && remote_install->digest() == digest) return *remote_install;

    tell(fmt::format("copying pilot to {}", ssh.destination()));
    const TemporaryDirectory scratch;
    const bool is_absent = !ssh.run("test -d " + home).ok();
    // The copy gets its name only when it is whole, so that two may be made at once.
    const CommandResult copied = ssh.run(
        fmt::format("umask 077; new={0}.{1}; {2} mkdir -p \"$new\" && tar -xzf - -C \"$new\" "
                    "&& mv -T \"$new\" {0}; "
                    "status=$?; rm -rf \"$new\"; [ -d {0} ] || exit $status",
                    home, random_token(), is_absent ? "" : "rm -rf " + home + ";"),
        pack_bundle(bundle, scratch.path()));
    if (!copied.ok())
        fail("cannot copy pilot to {}: {}", ssh.destination(), failure_message(copied, "tar"));
    remote_install = ask_introduction(ssh, home + "/bin/pilot", options, complaint);
    if (!remote_install) {
        fail(
            "this build of pilot cannot run on {}: {}\nInstall pilot there, and give its path as "
            "remote_program under [pilot].",
            ssh.destination(), complaint);
    }
    if (remote_install->digest() != digest)
        fail("the copy of pilot on {} differs from this one: {}", ssh.destination(),
             failure_message(copied, "tar"));
    return *remote_install;
}

std::string introduce_host(const std::string& workdir) {
    Environment environment = without(current_environment(), {"SSH_", "XDG_SESSION_"});
    // Tasks start steps with `pilot mpiexec`.
    environment["PATH"] += ":" + own_executable().parent_path().native();
    const Path home = value_of(environment, "HOME");
    const Path state = value_of(environment, "XDG_STATE_HOME");
    const Path start =
        (home / (workdir == "~" || workdir.starts_with("~/") ? "." + workdir.substr(1) : workdir))
            .lexically_normal();
    if (std::error_code error; !std::filesystem::create_directories(start, error) && error)
        fail("cannot make the workdir {}: {}", start.native(), error.message());

    wire::RemoteInstall remote_install;
    remote_install.set_program(own_executable());
    remote_install.set_digest(digest_of(enclosing_bundle()));
    remote_install.set_protocol(kProtocolVersion);
    remote_install.set_host(host_name());
    remote_install.set_user(LocalHost(environment, "/").user());
    remote_install.set_environment(pack(environment));
    remote_install.set_directory((state.is_absolute() ? state : home / ".local/state") /
                                 "pilot/remote");
    remote_install.set_workdir(start.has_filename() ? start : start.parent_path());
    return fmt::format("{0}{1}{0}", kIntroductionMark, remote_install.SerializeAsString());
}

}  // namespace pilot
