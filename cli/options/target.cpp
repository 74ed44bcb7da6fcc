#include "cli/options/target.h"

#include "bootstrap/scheduler.h"

namespace pilot {

Target::Target(Options& options) {
    options.value("--dir", "DIR", "The pilot's state directory (default: $PILOT_DIR)", named_);
    options.value("--connect", "FILE", "Reach the pilot by a connection file instead",
                  connection_file_);
}

StateDirectory Target::directory() const {
    if (!connection_file_.empty())
        fail("this needs the pilot's directory; use --dir instead of --connect");
    const Environment environment = current_environment();
    StateDirectory directory{
        named().empty()
            ? state_home() / enclosing_scheduler(environment).allocation(environment).value().key
            : absolute_path(named())};
    directory.check();
    return directory;
}

Path Target::home_of_private_pilots() const {
    return named().empty() ? state_home() : directory().root;
}

std::string Target::named() const {
    return named_.empty() ? value_of(current_environment(), "PILOT_DIR") : named_;
}

}  // namespace pilot
