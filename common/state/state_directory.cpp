#include "common/state/state_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"

namespace pilot {

void StateDirectory::check() const {
    struct stat status{};
    if (::stat(root.c_str(), &status) != 0) return;
    if (!S_ISDIR(status.st_mode))
        fail("{} is not a directory; name another with --dir", root.native());
    if (status.st_uid != ::geteuid())
        fail("{} belongs to another user; name a directory of your own with --dir", root.native());
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && !std::filesystem::is_empty(root)) {
        fail(
            "other users can write to {}; run `chmod go-w {}`, or name another directory with "
            "--dir",
            root.native(), shell_quote(root.native()));
    }
}

void StateDirectory::create() const {
    make_private_directory(root);
    check();
    for (const Path& own :
         {journal(), output(), log(), server_key(), connection(), block(0).parent_path()}) {
        // In this order, since another coordinator may be starting at this moment.
        if (std::filesystem::exists(own) && !std::filesystem::exists(owners())) {
            fail(
                "{} is not a pilot's, and pilot would write to it; name another directory with "
                "--dir",
                own.native());
        }
    }
    if (std::filesystem::is_empty(root))
        std::filesystem::permissions(root, std::filesystem::perms::owner_all);
}

}  // namespace pilot
