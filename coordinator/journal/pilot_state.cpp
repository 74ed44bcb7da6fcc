#include "coordinator/journal/pilot_state.h"

#include "coordinator/journal/internal/attempt_history.h"
#include "coordinator/journal/internal/counters.h"
#include "coordinator/journal/internal/database.h"

namespace pilot {

void store_sign_of_life(Journal& journal) {
    set_counter(journal.sql(), Counter::kSignOfLife,
                static_cast<std::uint64_t>(journal.unix_time()));
}

double last_sign_of_life(Journal& journal) {
    const auto stored = journal.sql().value<double>(
        R"sql(SELECT max(last) FROM (SELECT last FROM counters WHERE first = ?
                  UNION SELECT max(joined) FROM nodes
                  UNION SELECT * FROM (SELECT time FROM events ORDER BY sequence DESC LIMIT 1)))sql",
        Counter::kSignOfLife);
    double latest = stored.value_or(0);
    // An end that comes later than all events has one of the last sequence numbers.
    constexpr std::uint64_t kLatestEvents = 100;
    AttemptHistory history(journal,
                           std::max(journal.last_sequence(), kLatestEvents) - kLatestEvents);
    while (const StoredAttempt* const attempt = history.next())
        latest = std::max(latest, attempt->ended);
    return latest;
}

void store_limit(Journal& journal, const std::string& name, Amount amount) {
    journal.sql().run("INSERT OR REPLACE INTO limits (name, amount) VALUES (?, ?)", name, amount);
}

std::map<std::string, Amount> load_limits(Journal& journal) {
    std::map<std::string, Amount> limits;
    for (const auto& [name, amount] :
         journal.sql().rows<std::string, Amount>("SELECT name, amount FROM limits"))
        limits[name] = amount;
    return limits;
}

void store_stop(Journal& journal, bool cancels) {
    journal.sql().run("INSERT INTO stopping (cancels) VALUES (?)", cancels);
}

void clear_stop(Journal& journal) { journal.sql().run("DELETE FROM stopping"); }

std::optional<bool> find_stop(Journal& journal) {
    return journal.sql().value<bool>("SELECT max(cancels) FROM stopping");
}

}  // namespace pilot
