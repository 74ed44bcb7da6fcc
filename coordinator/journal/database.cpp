#include "coordinator/journal/database.h"

#include <sqlite3.h>

#include "common/error.h"
#include "common/text.h"

namespace pilot {
namespace {

void check(sqlite3* handle, int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    const int code = sqlite3_system_errno(handle);
    throw StorageError(fmt::format(
        "the journal {}: {}{}", sqlite3_db_filename(handle, "main"), sqlite3_errmsg(handle),
        status == SQLITE_IOERR && code != 0 ? " (" + describe_errno(code) + ")" : ""));
}

std::string uri_of(const Path& path, Database::Access access) {
    const std::string uri =
        "file:" +
        replace_all(replace_all(replace_all(path.native(), "%", "%25"), "?", "%3f"), "#", "%23");
    // A reader of a journal that was closed must not leave a write-ahead log behind.
    const bool is_whole =
        access == Database::Access::kRead && !std::filesystem::exists(path.native() + "-wal");
    return uri + (is_whole ? "?immutable=1" : "");
}

}  // namespace

Statement::~Statement() {
    sqlite3_reset(handle_);
    sqlite3_clear_bindings(handle_);
}

bool Statement::step() {
    const int status = sqlite3_step(handle_);
    check(sqlite3_db_handle(handle_), status);
    return status == SQLITE_ROW;
}

void Statement::bind(int index, std::int64_t value) { sqlite3_bind_int64(handle_, index, value); }

void Statement::bind(int index, double value) { sqlite3_bind_double(handle_, index, value); }

void Statement::bind(int index, std::string_view bytes) {
    check(sqlite3_db_handle(handle_),
          sqlite3_bind_blob64(handle_, index, bytes.empty() ? "" : bytes.data(), bytes.size(),
                              SQLITE_TRANSIENT));
}

bool Statement::is_null(int index) const {
    return sqlite3_column_type(handle_, index) == SQLITE_NULL;
}

void Statement::read(int index, std::int64_t& value) const {
    value = sqlite3_column_int64(handle_, index);
}

void Statement::read(int index, double& value) const {
    value = sqlite3_column_double(handle_, index);
}

void Statement::read(int index, std::string& bytes) const {
    const auto* const data = static_cast<const char*>(sqlite3_column_blob(handle_, index));
    if (data != nullptr)
        bytes.assign(data, static_cast<std::size_t>(sqlite3_column_bytes(handle_, index)));
}

Database::Database(const Path& path, Access access) {
    const int flags =
        access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const int status = sqlite3_open_v2(uri_of(path, access).c_str(), &handle_,
                                       flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, "unix-none");
    if (status != SQLITE_OK) {
        const std::string cause = describe_errno(sqlite3_system_errno(handle_));
        sqlite3_close(handle_);
        throw StorageError(fmt::format("cannot open the journal {}: {}", path.native(), cause));
    }
    if (access == Access::kRead)
        sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    // The write-ahead log's index then lives in our memory, and not in a shared mapping.
    sqlite3_exec(handle_, "PRAGMA locking_mode = EXCLUSIVE", nullptr, nullptr, nullptr);
}

Database::~Database() {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(handle_);
}

void Database::run_script(const std::string& sql) {
    check(handle_, sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

sqlite3_stmt* Database::prepare(const char* sql) {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr)
        check(handle_,
              sqlite3_prepare_v3(handle_, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
    return statement;
}

void Database::report_missing_row(const char* sql) const {
    throw StorageError(fmt::format("the journal {} is damaged: nothing answers {}",
                                   sqlite3_db_filename(handle_, "main"), sql));
}

}  // namespace pilot
