// Both ends of a fence between two nodes, with a coordinator that restarts at any moment.
#include <deque>

#include "coordinator/agents/fence_router.h"
#include "proto/protocol.h"
#include "tests/support.h"
#include "worker/mpi/collectives.h"

namespace pilot {
namespace {

constexpr TaskId kTask{1, 0};
constexpr std::uint32_t kRounds = 2;

class TwoParts {
public:
    explicit TwoParts(std::uint64_t seed) : dice_(seed) {
        for (const NodeId node : {1U, 2U}) {
            dispatcher_.node_joined(node, {.block = 1, .capacity = {{1}, 1}}, Time());
            dispatcher_.reconcile(node, {});
            wire::AttemptId id;
            set_attempt(id, kTask, 1);
            parts_.emplace_back(id, static_cast<std::uint32_t>(node - 1));
        }
        dispatcher_.add({.job = 1, .rules = {.shape = {.ranks = 2}}, .waiting = {Range::of(0)}});
        dispatcher_.advance(Time());
        restart();
    }

    /// Returns what has become of the task; nothing if it hangs.
    std::optional<core::TaskState> run() {
        for (Part& part : parts_) part.enter_fence();
        for (int step = 0; step < 1000 && dispatcher_.unfinished() > 0; ++step) {
            if (step < 30 && dice_.one_in(6)) restart();
            const std::size_t index = dice_.below(2);
            move(parts_[index], index + 1);
        }
        for (const core::Record& record : dispatcher_.advance(Time()).records) {
            if (const auto* const ended = std::get_if<core::record::Ended>(&record))
                return ended->state;
        }
        return std::nullopt;
    }

private:
    struct Part {
        Part(const wire::AttemptId& id, std::uint32_t index)
            : collectives(id, index, [this](const wire::Exchange& sent) { up.push_back(sent); }),
              data(std::to_string(index)) {}

        void enter_fence() {
            collectives.fence("key", {0, 1}, data, [this](const std::string& all) {
                EXPECT_EQ(all, "01");
                if (++rounds < kRounds) enter_fence();
            });
        }

        Collectives collectives;
        std::string data;
        std::deque<wire::Exchange> up;
        std::deque<wire::Exchange> down;
        std::uint32_t rounds = 0;
        bool has_ended = false;
    };

    void restart() {
        fence_router_.emplace(
            dispatcher_, nullptr,
            [this](const std::vector<NodeId>& nodes, const wire::Exchange& exchange) {
                for (const NodeId node : nodes) parts_[node - 1].down.push_back(exchange);
            });
        for (Part& part : parts_) {
            part.up.clear();
            part.down.clear();
            if (!part.has_ended) part.collectives.repeat();
        }
    }

    void move(Part& part, NodeId node) {
        part.has_ended = part.rounds == kRounds && part.collectives.is_settled();
        if (!part.up.empty() && dice_.one_in(2)) {
            fence_router_->receive(node, part.up.front());
            part.up.pop_front();
        } else if (part.has_ended) {
            dispatcher_.ended(node, kTask, 1, {.exit_code = 0});
            fence_router_->part_ended(kTask);
        } else if (!part.down.empty()) {
            part.collectives.receive(part.down.front());
            part.down.pop_front();
        }
    }

    Dice dice_;
    core::Dispatcher dispatcher_;
    std::optional<FenceRouter> fence_router_;
    std::deque<Part> parts_;
};

TEST(Fence, ARestartFailsNoSubjobWhicheverPartHasFinished) {
    for (std::uint64_t seed = 1; seed <= 3000; ++seed)
        ASSERT_EQ(TwoParts(seed).run(), core::TaskState::kSucceeded) << "seed " << seed;
}

}  // namespace
}  // namespace pilot
