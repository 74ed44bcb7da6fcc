#include "bootstrap/remote/ssh.h"

#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/schedulers/replies.h"
#include "common/checksum.h"
#include "common/text.h"

namespace pilot {
namespace {

constexpr Duration kTimeToLogIn = 15min;

/// The state directory may lie too deep for a socket, and $XDG_RUNTIME_DIR goes at logout.
Path socket_directory() {
    Path directory = fmt::format("/tmp/pilot-ssh-{}", ::geteuid());
    ::mkdir(directory.c_str(), 0700);
    struct stat status{};
    if (::lstat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != ::geteuid() || (status.st_mode & 077) != 0)
        fail("{} is not a private directory of yours; remove it", directory.native());
    return directory;
}

}  // namespace

Ssh::Ssh(std::string destination, const Path& state_directory, Environment environment)
    : destination_(std::move(destination)),
      socket_(socket_directory() / checksum_of(state_directory.native() + '\0' + destination_)),
      environment_(std::move(environment)) {}

CommandResult Ssh::run(const std::string& line, const Path& input) const {
    Command ssh = command({}, line);
    ssh.input = input;
    return run_command(ssh, kTimeToLogIn, Isolation::kNone);
}

Command Ssh::unattended(const std::string& line) const {
    return command({"-oBatchMode=yes", "-oConnectTimeout=10"}, line);
}

bool Ssh::is_logged_in() const {
    return control({"-O", "check"}) || control({"-S", socket_, "-O", "check"});
}

void Ssh::log_out() const { control({"-S", socket_, "-O", "exit"}); }

// The user's login shell may be any, and all can pass one quoted word to sh.
Command Ssh::command(const Words& options, const std::string& line) const {
    Words argv =
        joined({"ssh", "-T", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none"}, options);
    if (!control({"-O", "check"}))
        argv = joined(argv, {"-S", socket_, "-oControlMaster=auto", "-oControlPersist=10m"});
    return {joined(argv, {"--", destination_, "exec sh -c " + shell_quote(line)}), environment_,
            "/"};
}

bool Ssh::control(const Words& options) const {
    LocalHost host(environment_, "/");
    return host.run(joined(joined({"ssh"}, options), {"--", destination_})).ok();
}

}  // namespace pilot
