#include "coordinator/journal/internal/database.h"

#include <sqlite3.h>

#include <memory>

#include "common/error.h"
#include "common/text.h"

namespace pilot {
namespace {

void check(sqlite3* handle, int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    const char* const file = sqlite3_db_filename(handle, "main");
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        throw damage_in(file, sqlite3_errmsg(handle));
    const int code = status == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(handle);
    const bool is_unwritable =
        status == SQLITE_FULL || status == SQLITE_IOERR || status == SQLITE_CANTOPEN;
    StorageError::Kind kind =
        is_unwritable ? StorageError::Kind::kUnwritable : StorageError::Kind::kOther;
    if (is_unwritable && is_out_of_space(code)) kind = StorageError::Kind::kFull;
    throw StorageError(
        fmt::format("the journal {}: {}{}", file, sqlite3_errmsg(handle),
                    is_unwritable && code != 0 ? " (" + describe_errno(code) + ")" : ""),
        kind);
}

using Prepared = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// Returns null if the statement cannot be prepared.
Prepared prepare_once(sqlite3* handle, const std::string& sql) {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(handle, sql.c_str(), -1, &statement, nullptr);
    return {statement, sqlite3_finalize};
}

std::string uri_of(const Path& path, Database::Access access) {
    const std::string uri =
        "file:" +
        replace_all(replace_all(replace_all(path.native(), "%", "%25"), "?", "%3f"), "#", "%23");
    // A reader of a journal that was closed must not leave a write-ahead log behind.
    const bool is_whole =
        access != Database::Access::kWrite && !std::filesystem::exists(path.native() + "-wal");
    return uri + (is_whole ? "?immutable=1" : "");
}

}  // namespace

Blob::Blob(sqlite3* database, const char* table, const char* column, std::uint64_t row,
           Access access)
    : database_(database) {
    check(database,
          sqlite3_blob_open(database, "main", table, column, static_cast<sqlite3_int64>(row),
                            access == Access::kWrite ? 1 : 0, &handle_));
}

Blob::~Blob() { sqlite3_blob_close(handle_); }

std::string Blob::read(std::uint64_t offset, std::uint64_t size) const {
    const auto whole = static_cast<std::uint64_t>(sqlite3_blob_bytes(handle_));
    if (offset >= whole) return "";
    std::string bytes(std::min(size, whole - offset), '\0');
    check(database_, sqlite3_blob_read(handle_, bytes.data(), static_cast<int>(bytes.size()),
                                       static_cast<int>(offset)));
    return bytes;
}

void Blob::write(std::string_view bytes) {
    check(database_, sqlite3_blob_write(handle_, bytes.data(), static_cast<int>(bytes.size()), 0));
}

Statement::~Statement() {
    prepared_.is_in_use = false;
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
          bytes.empty()
              ? sqlite3_bind_blob(handle_, index, "", 0, SQLITE_STATIC)
              : sqlite3_bind_blob64(handle_, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT));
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
    // Counting its memory would cost SQLite a lock for each allocation.
    [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    const int flags = access != Access::kWrite ? SQLITE_OPEN_READONLY
                                               : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const int status = sqlite3_open_v2(uri_of(path, access).c_str(), &handle_,
                                       flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, "unix-none");
    if (status != SQLITE_OK) {
        const std::string cause = describe_errno(sqlite3_system_errno(handle_));
        sqlite3_close(handle_);
        throw StorageError(fmt::format("cannot open the journal {}: {}", path.native(), cause),
                           StorageError::Kind::kUnwritable);
    }
    if (access == Access::kRead)
        sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    // This also makes SQLite put up with a file that is shorter than its header says.
    if (access == Access::kSalvage)
        sqlite3_db_config(handle_, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
    // The write-ahead log's index then lives in our memory, and not in a shared mapping.
    sqlite3_exec(handle_, "PRAGMA locking_mode = EXCLUSIVE", nullptr, nullptr, nullptr);
}

Database::~Database() {
    for (const auto& [sql, copies] : statements_) {
        for (const PreparedStatement& statement : copies) sqlite3_finalize(statement.handle);
    }
    sqlite3_close(handle_);
}

Database::Copied Database::copy_rows(const std::string& query, Database& target,
                                     const std::string& table) {
    Copied copied;
    const Prepared select = prepare_once(handle_, query);
    if (!select) return copied;
    const int columns = sqlite3_column_count(select.get()) - 1;
    const std::vector<std::string> marks(static_cast<std::size_t>(columns), "?");
    const Prepared insert =
        prepare_once(target.handle_,
                     fmt::format("INSERT OR IGNORE INTO {} VALUES ({})", table, join(marks, ",")));
    int status = sqlite3_step(select.get());
    for (; status == SQLITE_ROW; status = sqlite3_step(select.get())) {
        for (int column = 1; column <= columns; ++column)
            sqlite3_bind_value(insert.get(), column, sqlite3_column_value(select.get(), column));
        const int stored = sqlite3_step(insert.get());
        if (stored != SQLITE_MISMATCH) check(target.handle_, stored);
        sqlite3_reset(insert.get());
        copied.last_id = sqlite3_column_int64(select.get(), 0);
    }
    copied.is_complete = status == SQLITE_DONE;
    return copied;
}

void Database::copy_to(const Path& path) {
    const Database copy(path, Access::kWrite);
    sqlite3_backup* const backup = sqlite3_backup_init(copy.handle_, "main", handle_, "main");
    if (backup == nullptr) check(copy.handle_, sqlite3_errcode(copy.handle_));
    sqlite3_backup_step(backup, -1);
    check(copy.handle_, sqlite3_backup_finish(backup));
}

void Database::fail_for_damage(std::string_view what) const {
    throw damage_in(sqlite3_db_filename(handle_, "main"), what);
}

bool Database::is_in_transaction() const { return sqlite3_get_autocommit(handle_) == 0; }

bool Database::is_writing() const { return sqlite3_txn_state(handle_, "main") == SQLITE_TXN_WRITE; }

std::uint64_t Database::changed_rows() const {
    return static_cast<std::uint64_t>(sqlite3_changes(handle_));
}

void Database::run_script(const std::string& sql) {
    check(handle_, sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

PreparedStatement& Database::prepare(const char* sql) {
    std::forward_list<PreparedStatement>& copies = statements_[sql];
    for (PreparedStatement& statement : copies) {
        if (!statement.is_in_use) return statement;
    }
    PreparedStatement fresh;
    check(handle_,
          sqlite3_prepare_v3(handle_, sql, -1, SQLITE_PREPARE_PERSISTENT, &fresh.handle, nullptr));
    return copies.emplace_front(fresh);
}

PreparedStatement& Database::prepare_insert(const char* sql, std::size_t columns,
                                            std::size_t rows) {
    std::string& text = inserts_[{sql, rows}];
    if (text.empty()) {
        const std::string row = "(" + join(std::vector<std::string>(columns, "?"), ",") + ")";
        text = replace_all(sql, "{}", join(std::vector(rows, row), ","));
    }
    return prepare(text.c_str());
}

void Database::on_change(std::function<void(std::string_view)> listener) {
    on_change_ = std::move(listener);
    sqlite3_update_hook(
        handle_,
        [](void* self, int /*operation*/, const char* /*schema*/, const char* table,
           sqlite3_int64 /*row*/) { static_cast<Database*>(self)->on_change_(table); },
        this);
}

void Database::fail_for_missing_row(const char* sql) const {
    throw StorageError(
        fmt::format("the journal {} has no row for {}", sqlite3_db_filename(handle_, "main"), sql));
}

}  // namespace pilot
