// The man page is made of the same declarations as --help.
#include <fmt/core.h>

#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/output/terminal.h"
#include "common/text.h"

namespace pilot::commands {
namespace {

constexpr std::string_view kManualHead = R"roff(.TH PILOT 1 "" pilot "User Commands"
.SH NAME
pilot \- stream many tasks and MPI programs through one batch job
.SH SYNOPSIS
.B pilot
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B pilot
submits one job to a batch scheduler, starts workers on each of its nodes, and runs tasks on them.
A
.I block
is one such allocation.
A
.I job
is what one
.B submit
creates: one task or many.
A
.I selector
is a job (7), a task (7.42), jobs (3\-9),
.B last
or
.BR all .
.SH COMMANDS
)roff";

constexpr std::string_view kManualTail = R"roff(.SH ENVIRONMENT
.TP
.B PILOT_DIR
The state directory.
The default is
.IR ~/.local/state/pilot/default ,
or inside an allocation a directory of its own.
.TP
.B PILOT_SITE_PATH
Where site files are looked for, before
.IR ~/.config/pilot/sites .
.TP
.B NO_COLOR
Turns colour off.
.SH EXIT STATUS
One task's own for
.BR run ,
.B mpiexec
and
.BR exec .
For many tasks, 0 if all succeeded, else 1.
124 if
.B wait
timed out.
125 for a refusal, or a failure of
.B pilot
itself.
.SH SEE ALSO
The whole manual is installed in
.IR share/doc/pilot .
)roff";

std::string roff(std::string_view text) {
    const std::string escaped = replace_all(replace_all(text, "\\", "\\e"), "-", "\\-");
    return "\\&" + replace_all(replace_all(escaped, "'", "\\(aq"), "`", "\\(ga");
}

}  // namespace

int manual(Options& options) {
    options.parse();
    std::string page(kManualHead);
    for (const CommandEntry& command : users_commands()) {
        page += fmt::format(".SS pilot {}\n{}.\n.PP\n.RS\n.EX\n{}\n.EE\n.RE\n", command.name,
                            roff(command.summary), roff(command.example));
        for (const auto& [names, placeholder, help] : command.describe()) {
            page += fmt::format(".TP\n\\fB{}\\fP \\fI{}\\fP\n{}\n",
                                roff(replace_all(names, ",", ", ")), roff(placeholder), roff(help));
        }
    }
    print(page.append(kManualTail));
    return 0;
}

}  // namespace pilot::commands
