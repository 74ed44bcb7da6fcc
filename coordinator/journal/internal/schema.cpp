// The journal's format. Enumerations are stored by their values in core/model.h, and messages in
// their Protobuf encoding. A change to any of them needs a new version and a migration.
#include "coordinator/journal/internal/schema.h"

#include <fmt/core.h>

#include "common/model/ids.h"

namespace pilot {
namespace {

constexpr int kApplicationId = 0x50494C54;  // "PILT"
constexpr int kFormatVersion = 4;

constexpr const char* kTables = R"sql(
-- The last ids that jobs and guests were given. Those of forgotten ones are never used again.
-- With `first` 0, the last sequence number; with -1, a recent time at which there were nodes.
CREATE TABLE counters (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);

CREATE TABLE environments (id INTEGER PRIMARY KEY, variables BLOB NOT NULL UNIQUE);

-- The counts change in the same commit as the tasks, so that no report has to scan history.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    host_job INTEGER, -- this and the next are not used
    host_position INTEGER,
    key BLOB UNIQUE,
    token BLOB UNIQUE,
    submitted REAL NOT NULL,
    waiting INTEGER NOT NULL,
    running INTEGER NOT NULL DEFAULT 0,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unfinished_jobs ON jobs (id) WHERE waiting + running > 0;

-- What is large, apart from the counts. Only `spec` ever changes, with a retry or an update.
CREATE TABLE specs (
    job INTEGER PRIMARY KEY,
    environment INTEGER NOT NULL,
    numbers BLOB NOT NULL,
    spec BLOB NOT NULL,
    lines BLOB NOT NULL
);
CREATE INDEX specs_by_environment ON specs (environment);

-- Runs of tasks, from `first` up to `stop`, that are queued, granted or cancelled. The state of
-- every other task is that of its latest attempt.
CREATE TABLE spans (
    job INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    first INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    node INTEGER NOT NULL,
    cause INTEGER NOT NULL,
    PRIMARY KEY (job, stop)
) WITHOUT ROWID;

CREATE TABLE gangs (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    gang BLOB NOT NULL,
    PRIMARY KEY (job, position)
) WITHOUT ROWID;

-- The rank is -1 for a process that has none, and the pid is 0 once it has exited.
CREATE TABLE running (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    node INTEGER NOT NULL,
    worker INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    started REAL NOT NULL,
    PRIMARY KEY (job, position, rank)
) WITHOUT ROWID;

-- All attempts but those in `successes`. `state` is what the attempt made of its task.
CREATE TABLE attempts (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    state INTEGER NOT NULL,
    cause INTEGER NOT NULL,
    node INTEGER NOT NULL,
    interruption INTEGER NOT NULL,
    exit_code INTEGER,
    signal INTEGER,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    cpu_seconds REAL NOT NULL,
    max_rss_bytes INTEGER NOT NULL,
    reason BLOB NOT NULL,
    stderr_tail BLOB NOT NULL
);
CREATE UNIQUE INDEX attempts_by_task ON attempts (job, position, attempt);
CREATE INDEX attempts_by_job ON attempts (job);

-- A piece is either in `data`, or at `file_offset` in the job's output file.
CREATE TABLE output (
    sequence INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    stream INTEGER NOT NULL,
    size INTEGER NOT NULL,
    file_offset INTEGER,
    data BLOB
);
CREATE INDEX output_by_task ON output (job, position);

CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    site BLOB NOT NULL,
    nodes INTEGER NOT NULL,
    state INTEGER NOT NULL DEFAULT 0,
    had_nodes INTEGER NOT NULL DEFAULT 0,
    ticket BLOB NOT NULL DEFAULT x'',
    scheduler_id BLOB NOT NULL DEFAULT x'',
    reason BLOB NOT NULL DEFAULT x'',
    submitted REAL NOT NULL,
    promise BLOB NOT NULL,
    spec BLOB NOT NULL
);

CREATE TABLE nodes (
    id INTEGER PRIMARY KEY,
    block INTEGER NOT NULL,
    name BLOB NOT NULL,
    workers INTEGER NOT NULL,
    cores INTEGER NOT NULL,
    joined REAL NOT NULL,
    leaves REAL,
    is_aside INTEGER NOT NULL DEFAULT 0,
    gone REAL,
    hello BLOB NOT NULL
);
CREATE INDEX nodes_by_block ON nodes (block, name);
CREATE INDEX live_nodes ON nodes (block) WHERE gone IS NULL;

-- The last report of each live node that is in this journal.
CREATE TABLE receipts (node INTEGER PRIMARY KEY, sequence INTEGER NOT NULL);
)sql";

// {} is empty, or TEMP where an older journal is only read.
constexpr const char* kTablesOfFormat2 = R"sql(
-- The latest requests to retry, with how many tasks each has queued.
CREATE {0} TABLE retries (id INTEGER PRIMARY KEY, token BLOB UNIQUE, tasks INTEGER NOT NULL);

-- Changes of state other than the end of an attempt, whose sequence numbers it shares. `id` is a
-- job's or a block's. The tasks from `first` up to `stop` have the numbers up to `sequence`.
CREATE {0} TABLE events (
    sequence INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    kind INTEGER NOT NULL,
    id INTEGER NOT NULL,
    first INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    state INTEGER NOT NULL,
    cause INTEGER NOT NULL
);
CREATE INDEX events_by_id ON events (id);

-- The executors that jobs of calls belong to.
CREATE {0} TABLE owners (job INTEGER PRIMARY KEY, owner INTEGER NOT NULL);

-- The gangs of attempts that have ended.
CREATE {0} TABLE past_gangs (sequence INTEGER PRIMARY KEY, gang BLOB NOT NULL);

-- What the attempts of forgotten jobs have used, by the minute in which they began.
CREATE {0} TABLE forgotten_use (
    node INTEGER NOT NULL,
    minute INTEGER NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    worker_seconds REAL NOT NULL,
    UNIQUE (node, minute)
);

-- Sites whose blocks come and go with the queue, until the pilot is stopped.
CREATE {0} TABLE pools (
    id INTEGER PRIMARY KEY,
    site BLOB NOT NULL,
    state INTEGER NOT NULL,
    submitted INTEGER NOT NULL,
    reason BLOB NOT NULL,
    promise BLOB NOT NULL,
    spec BLOB NOT NULL
);
)sql";

constexpr const char* kIndexesOfFormat2 =
    "CREATE INDEX failures ON attempts (sequence) WHERE state = 3;";

constexpr const char* kTablesOfFormat3 = R"sql(
-- Jobs whose dependencies have been met. Nothing that becomes of those concerns them, until a retry.
CREATE {0} TABLE released (job INTEGER PRIMARY KEY);

-- Forgotten jobs that had not succeeded. The jobs up to `latest` may depend on them.
CREATE {0} TABLE forgotten_failures (job INTEGER PRIMARY KEY, latest INTEGER NOT NULL);
)sql";

constexpr const char* kTablesOfFormat4 = R"sql(
-- Tasks that have simply succeeded at their first attempt, and have no row in `attempts`: see
-- successes.h. The `count` results of a row have the numbers up to `sequence`.
CREATE {0} TABLE successes (
    sequence INTEGER PRIMARY KEY,
    count INTEGER NOT NULL,
    job INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    node INTEGER NOT NULL,
    results BLOB NOT NULL
);
CREATE INDEX successes_by_task ON successes (job, bucket);
CREATE INDEX successes_by_job ON successes (job);

-- Jobs whose rows are being deleted, a step at a time. One that is still in `jobs` was cancelled on
-- a full disk. Its output goes at once, and the rest when its tasks have ended.
CREATE {0} TABLE forgetting (job INTEGER PRIMARY KEY);

-- What had not succeeded of forgotten jobs, for those who were waiting for them at `sequence`.
CREATE {0} TABLE forgotten_counts (
    sequence INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    cancelled INTEGER NOT NULL
);

-- How many blocks have ended under each unfinished task, and how often it did not catch the warning.
CREATE {0} TABLE evictions (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    blocks INTEGER NOT NULL,
    uncaught INTEGER NOT NULL,
    PRIMARY KEY (job, position)
) WITHOUT ROWID;

-- The codes of the reasons in `blocks` and `pools`. Reasons of earlier formats have none.
CREATE {0} TABLE block_reasons (block INTEGER PRIMARY KEY, code BLOB NOT NULL);
CREATE {0} TABLE pool_reasons (pool INTEGER PRIMARY KEY, code BLOB NOT NULL);

-- Attempts that left processes running, which were then ended.
CREATE {0} TABLE leftovers (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    processes INTEGER NOT NULL,
    PRIMARY KEY (job, position, attempt)
) WITHOUT ROWID;

-- What each task of a job reserves, since one of them has run out of memory.
CREATE {0} TABLE raised_memory (job INTEGER PRIMARY KEY, memory INTEGER NOT NULL);

-- The resources of the whole pilot, in ten-thousandths.
CREATE {0} TABLE limits (name TEXT PRIMARY KEY, amount INTEGER NOT NULL);

-- The workers and cards of each running task that is no gang, unless it holds just one worker.
CREATE {0} TABLE holdings (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    holding BLOB NOT NULL,
    PRIMARY KEY (job, position)
) WITHOUT ROWID;

-- Runs of tasks, from `first` up to `stop`, that the user keeps from starting.
CREATE {0} TABLE holds (
    job INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    first INTEGER NOT NULL,
    UNIQUE (job, stop)
);

-- What the spec of a job was before each update, without its input and the text of its script.
CREATE {0} TABLE revisions (
    job INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    spec BLOB NOT NULL,
    raised_memory INTEGER,
    UNIQUE (job, revision)
);

-- Runs of tasks, from `first` up to `stop`, that went to a node after an update of their job. An
-- attempt has the highest revision that names it here, or else 0.
CREATE {0} TABLE revised_grants (
    job INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    first INTEGER NOT NULL,
    UNIQUE (job, revision, attempt, stop)
);

-- The GPUs of the rows of `forgotten_use` that had any.
CREATE {0} TABLE forgotten_gpu_use (
    node INTEGER NOT NULL,
    minute INTEGER NOT NULL,
    gpu_seconds REAL NOT NULL,
    UNIQUE (node, minute)
);

-- The serials of a job's tasks, from `first` up to `stop`.
CREATE {0} TABLE serials (
    job INTEGER PRIMARY KEY,
    first INTEGER NOT NULL UNIQUE,
    stop INTEGER NOT NULL
);

-- It has a row from when the pilot is told to stop until it has.
CREATE {0} TABLE stopping (cancels INTEGER NOT NULL);
)sql";

constexpr const char* kIndexesOfFormat4 =
    "CREATE INDEX unsuccessful_jobs ON jobs (id) WHERE failed + cancelled > 0;";

// Up to format 3 a step was a job, with an id from {0} on. Its output goes with `forgetting`.
constexpr const char* kRemoveSteps = R"sql(
INSERT INTO forgetting SELECT id FROM jobs WHERE id >= {0};
DELETE FROM jobs WHERE id >= {0};
DELETE FROM spans WHERE job >= {0};
DELETE FROM gangs WHERE job >= {0};
DELETE FROM running WHERE job >= {0};
DELETE FROM past_gangs WHERE sequence IN (SELECT sequence FROM attempts WHERE job >= {0});
DELETE FROM attempts WHERE job >= {0};
)sql";

std::string tables_since(int version, std::string_view kind) {
    return fmt::format(fmt::runtime(version < 2 ? kTablesOfFormat2 : ""), kind) +
           fmt::format(fmt::runtime(version < 3 ? kTablesOfFormat3 : ""), kind) +
           fmt::format(fmt::runtime(version < 4 ? kTablesOfFormat4 : ""), kind);
}

std::string indexes_since(int version) {
    return std::string(version < 2 ? kIndexesOfFormat2 : "") +
           (version < 4 ? kIndexesOfFormat4 : "");
}

}  // namespace

void prepare_schema(Database& database, Database::Access access) {
    const auto application = database.value<int>("PRAGMA application_id");
    const bool is_new =
        application == 0 && database.value<int>("SELECT count(*) FROM sqlite_master") == 0;
    if (!is_new && application != kApplicationId)
        throw StorageError("the journal is some other program's database");
    const int version = database.value<int>("PRAGMA user_version").value_or(0);
    if (version > kFormatVersion) {
        throw StorageError(
            fmt::format("the journal has format {}, and this version of pilot reads up to {}; use "
                        "a newer pilot",
                        version, kFormatVersion));
    }
    if (access != Database::Access::kWrite) {
        database.run_script(tables_since(version, "TEMP"));
        return;
    }

    if (is_new) database.run_script("PRAGMA auto_vacuum = INCREMENTAL");
    // Debian's SQLite would overwrite all that is deleted, which takes as much room again in the
    // log.
    database.run_script(R"sql(
        PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216;
        PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY)sql");
    if (version < kFormatVersion) {
        database.run_script(fmt::format(
            "BEGIN; {} {} {} {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
            is_new ? kTables : "", tables_since(version, ""), indexes_since(version),
            fmt::format(kRemoveSteps, kJobIdLimit), kApplicationId, kFormatVersion));
    }
}

}  // namespace pilot
