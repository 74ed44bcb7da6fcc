#include "worker/mpi/pmi1.h"

#include "tests/support.h"

namespace pilot {
namespace {

using Kind = Pmi1Server::Event::Kind;

Pmi1Server server_of(std::uint32_t own_part) {
    wire::Order::Launch launch;
    for (const std::uint32_t ranks : {2U, 2U, 1U}) launch.add_parts()->set_ranks(ranks);
    launch.set_own_part(own_part);
    return {"world", RankMap(launch), {}};
}

TEST(Pmi1, ValuesCrossNodesAtABarrier) {
    Pmi1Server here = server_of(0);
    Pmi1Server there = server_of(2);
    EXPECT_THAT(here.receive(0, "cmd=put kvsname=world key=card val"), testing::IsEmpty());
    EXPECT_EQ(here.receive(0, "ue=segments=9\ncmd=barrier_in\n").size(), 1);
    const Pmi1Server::Event barrier = here.receive(1, "cmd=barrier_in\n").at(0);
    ASSERT_EQ(barrier.kind, Kind::kBarrier);

    EXPECT_THAT(there.receive(0, "cmd=get key=card\n").at(0).text, testing::HasSubstr("rc=-1"));
    there.end_barrier(barrier.text);
    EXPECT_EQ(there.receive(0, "cmd=get key=card\n").at(0).text,
              "cmd=get_result rc=0 value=segments=9\n");
}

TEST(Pmi1, TellsWhichRanksShareANode) {
    EXPECT_THAT(server_of(1).receive(0, "cmd=get key=PMI_process_mapping\n").at(0).text,
                testing::EndsWith("=(vector,(0,2,2),(2,1,1))\n"));
}

TEST(Pmi1, WhatIsNotOfferedIsRefusedAndNotIgnored) {
    for (const char* const request : {"mcmd=spawn\n", "cmd=init pmi_version=2\n", "nonsense\n"}) {
        EXPECT_EQ(server_of(0).receive(0, request).at(0).kind, Kind::kRefused) << request;
    }
}

}  // namespace
}  // namespace pilot
