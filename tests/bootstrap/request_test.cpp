// The request is a closed type: all of [request] reaches the scheduler, and nothing of [pilot].
#include "bootstrap/block_plan.h"
#include "common/text.h"
#include "tests/support.h"

namespace pilot {
namespace {

using testing::Contains;

BlockPlan plan_for(const Settings& settings) {
    wire::BlockSpec spec;
    for (const auto& [key, value] : override_settings({{"scheduler", "slurm"}}, settings)) {
        wire::BlockSpec::Setting& setting = *spec.add_settings();
        setting.set_key(key);
        setting.set_value(value);
    }
    return {spec, {"/state/blocks/1"}};
}

/// It knows the keys only through their table, so a new key is covered without a change here.
std::string value_for(const SiteKey& key, std::uint64_t number) {
    if (key.type == SiteKey::Type::kInteger) return std::to_string(number);
    if (key.placeholder == "T") return fmt::format("{}m", number);
    if (key.placeholder == "SIZE") return fmt::format("{}M", number);
    return fmt::format("{}{}", key.type == SiteKey::Type::kList ? "--word=" : "word", number);
}

/// Each value holds a number of its own, of four digits.
Settings draw(std::string_view section, Dice& dice) {
    Settings settings;
    std::uint64_t number = 1000;
    for (const SiteKey& key : site_keys()) {
        number += 1 + dice.below(100);
        if (key.section == section && !dice.one_in(3))
            settings.push_back({std::string(key.name), value_for(key, number)});
    }
    return settings;
}

TEST(Request, NoPilotOptionChangesWhatTheSchedulerIsGiven) {
    Dice dice(4);
    for (int round = 0; round < 500; ++round) {
        const Settings request = draw("request", dice);
        const BlockPlan plain = plan_for(request);
        const BlockPlan with_options = plan_for(override_settings(request, draw("pilot", dice)));
        ASSERT_EQ(with_options.argv, plain.argv);
        ASSERT_EQ(with_options.script, plain.script);
    }
}

TEST(Request, EveryFieldArrivesWhateverElseIsSet) {
    const std::map<std::string, std::string> slurm_options{{"nodes", "--nodes="},
                                                           {"cores_per_node", "--cpus-per-task="},
                                                           {"walltime", "--time="},
                                                           {"queue", "--partition="},
                                                           {"account", "--account="},
                                                           {"host_type", "--constraint="},
                                                           {"gpus_per_node", "--gpus-per-node="},
                                                           {"memory_per_node", "--mem="},
                                                           {"scheduler_args", ""}};
    Dice dice(5);
    for (int round = 0; round < 500; ++round) {
        const Settings request = draw("request", dice);
        const BlockPlan plan = plan_for(request);
        for (const auto& [key, value] : request) {
            ASSERT_THAT(plan.argv, Contains(slurm_options.at(key) +
                                            (key == "walltime" ? value.substr(0, 4) : value)));
        }
    }
}

TEST(Request, ASchedulerThatCannotExpressAFieldRefusesIt) {
    for (const SiteKey& key : site_keys()) {
        if (key.section != "request" || key.name == "walltime") continue;
        const Settings settings{{"scheduler", "local"}, {std::string(key.name), value_for(key, 2)}};
        EXPECT_THAT([&] { plan_for(settings); }, refuses_with(std::string(key.option)));
    }
}

TEST(Request, WalltimeIsNeverShorterThanAskedAndDoesNotWrap) {
    EXPECT_THAT(plan_for({{"walltime", "90s"}}).argv, Contains("--time=2"));
    EXPECT_THAT(plan_for({{"walltime", "10m"}}).argv, Contains("--time=10"));
    EXPECT_THAT(plan_for({{"walltime", "36h"}}).argv, Contains("--time=2160"));
}

TEST(Request, ANativeArgumentCannotOverrideAField) {
    for (const char* const argument :
         {"-N2", "--nodes=2", "--part=x", "-t5", "--output=x", "other.sh"}) {
        EXPECT_THAT([&] { plan_for({{"queue", "debug"}, {"scheduler_args", argument}}); },
                    refuses_with("scheduler_args"))
            << argument;
    }
}

}  // namespace
}  // namespace pilot
