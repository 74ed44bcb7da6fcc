// What a faulty node could send.
#include "coordinator/staging/staged_files.h"

#include "common/checksum.h"
#include "common/os/system.h"
#include "tests/support.h"

namespace pilot {
namespace {

wire::Transfer piece_named(const std::string& name) {
    wire::Transfer piece;
    piece.set_kind(wire::Transfer::READ);
    piece.mutable_file()->set_name(name);
    piece.set_checksum(checksum_of(""));
    return piece;
}

TEST(StagedFiles, ANameCannotLeadOutOfItsPath) {
    const TemporaryDirectory folder;
    const IncomingFile incoming{folder.path() / "out", "tag"};
    for (const std::string& name : {std::string("../x"), std::string("a/../../x"),
                                    (folder.path() / "x").native(), std::string("..\0", 3)}) {
        wire::TransferReply reply;
        EXPECT_THAT([&] { incoming.write(piece_named(name)); }, refuses_with("the name"));
        EXPECT_THAT([&] { serve_input(folder.path(), piece_named(name), reply); },
                    refuses_with("the name"));
    }
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(StagedFiles, ADamagedOrMissingPieceIsNoticed) {
    const TemporaryDirectory folder;
    const IncomingFile incoming{folder.path() / "out", "tag"};
    wire::Transfer piece = piece_named("");
    piece.set_offset(1);
    EXPECT_THAT([&] { incoming.write(piece); }, refuses_with("missing"));
    piece.set_data("x");
    EXPECT_THAT([&] { incoming.write(piece); }, refuses_with("damaged"));
}

TEST(StagedFiles, AnInputThatChangesOnItsWayIsNoticed) {
    const TemporaryDirectory folder;
    write_private_file(folder.path() / "in", "old");
    wire::Transfer piece = piece_named("");
    *piece.mutable_file() = list_files(folder.path() / "in").at(0);
    write_private_file(folder.path() / "in", "newer");
    wire::TransferReply reply;
    EXPECT_THAT([&] { serve_input(folder.path() / "in", piece, reply); }, refuses_with("changed"));
}

}  // namespace
}  // namespace pilot
