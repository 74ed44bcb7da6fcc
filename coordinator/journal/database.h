// SQLite, with typed rows and statements that are prepared once.
#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>

#include "common/os/file.h"

struct sqlite3;
struct sqlite3_stmt;

namespace pilot {

/// The journal cannot be read or written. Unlike an Error, it is no fault of one request.
class StorageError : public std::runtime_error {
public:
    enum class Kind : std::uint8_t {
        kFull,
        kUnwritable,
        kRestored,  // its files were deleted, and have been written again; it must be opened afresh
        kDamaged,
        kOther,
    };

    explicit StorageError(const std::string& message, Kind kind = Kind::kOther)
        : std::runtime_error(message), kind_(kind) {}
    explicit StorageError(const WriteError& error)
        : StorageError(error.what(), error.is_full_disk() ? Kind::kFull : Kind::kUnwritable) {}

    Kind kind() const { return kind_; }

private:
    Kind kind_;
};

/// Its message gives the remedy.
StorageError damage_in(const Path& file, std::string_view what);

template <typename T>
concept Integral = std::is_integral_v<T> || std::is_enum_v<T>;

/// One execution of a prepared statement.
class Statement {
public:
    template <typename... Values>
    explicit Statement(sqlite3_stmt* handle, const Values&... values) : handle_(handle) {
        [[maybe_unused]] int index = 0;  // NOLINT(misc-const-correctness): only without values
        (bind(++index, values), ...);
    }
    Statement(const Statement&) = delete;
    Statement& operator=(const Statement&) = delete;
    ~Statement();

    /// Whether there is another row.
    bool step();

    template <typename... Columns>
    std::tuple<Columns...> row() const {
        std::tuple<Columns...> columns;
        int index = 0;
        std::apply([&](auto&... column) { (read(index++, column), ...); }, columns);
        return columns;
    }

private:
    void bind(int index, std::int64_t value);
    void bind(int index, double value);
    void bind(int index, std::string_view bytes);
    void bind(int index, Integral auto value) { bind(index, static_cast<std::int64_t>(value)); }
    template <typename T>
    void bind(int index, const std::optional<T>& value) {
        if (value) bind(index, *value);
    }

    bool is_null(int index) const;
    void read(int index, std::int64_t& value) const;
    void read(int index, double& value) const;
    void read(int index, std::string& bytes) const;
    template <Integral T>
    void read(int index, T& value) const {
        std::int64_t wide = 0;
        read(index, wide);
        value = static_cast<T>(wide);
    }
    template <typename T>
    void read(int index, std::optional<T>& value) const {
        if (!is_null(index)) read(index, value.emplace());
    }

    sqlite3_stmt* handle_;
};

/// The result of a query, to be iterated once.
template <typename... Columns>
class Rows : Statement {
public:
    using Statement::Statement;

    struct Iterator {
        Rows* rows;
        bool has_row;

        std::tuple<Columns...> operator*() const { return rows->template row<Columns...>(); }
        void operator++() { has_row = rows->step(); }
        bool operator==(std::default_sentinel_t /*end*/) const { return !has_row; }
    };

    Iterator begin() { return {this, step()}; }
    std::default_sentinel_t end() const { return {}; }
};

/// Takes no file locks, which shared file systems often lack: only the directory's owner may write.
/// SQL is always a literal, and values are always bound.
class Database {
public:
    enum class Access : std::uint8_t { kRead, kWrite, kSalvage };

    struct Copied {
        bool is_complete = false;
        std::optional<std::int64_t> last_id;
    };

    Database(const Path& path, Access access);
    Database(const Database&) = delete;
    Database& operator=(const Database&) = delete;
    ~Database();

    /// Adds what the query gives, but for its first column, an id, to a table of another database,
    /// until it meets damage.
    Copied copy_rows(const std::string& query, Database& target, const std::string& table);

    /// Writes a copy, from the files that it has open. There must be no transaction.
    void copy_to(const Path& path);

    bool is_in_transaction() const;
    /// Whether the transaction has begun to write.
    bool is_writing() const;
    /// How many rows the last statement has inserted, changed or deleted.
    std::uint64_t changed_rows() const;

    /// Several statements, without values.
    void run_script(const std::string& sql);

    template <typename... Values>
    void run(const char* sql, const Values&... values) {
        Statement(prepare(sql), values...).step();
    }

    template <typename... Columns, typename... Values>
    Rows<Columns...> rows(const char* sql, const Values&... values) {
        return Rows<Columns...>(prepare(sql), values...);
    }

    template <typename... Columns, typename... Values>
    std::optional<std::tuple<Columns...>> first_row(const char* sql, const Values&... values) {
        Statement statement(prepare(sql), values...);
        return statement.step() ? std::optional(statement.row<Columns...>()) : std::nullopt;
    }

    /// Throws if there is none.
    template <typename... Columns, typename... Values>
    std::tuple<Columns...> row(const char* sql, const Values&... values) {
        auto found = first_row<Columns...>(sql, values...);
        if (!found) report_missing_row(sql);
        return std::move(*found);
    }

    /// Nothing if there is no row, or its one column is null.
    template <typename Column, typename... Values>
    std::optional<Column> value(const char* sql, const Values&... values) {
        auto found = first_row<std::optional<Column>>(sql, values...);
        return found ? std::get<0>(std::move(*found)) : std::nullopt;
    }

private:
    sqlite3_stmt* prepare(const char* sql);
    [[noreturn]] void report_missing_row(const char* sql) const;

    sqlite3* handle_ = nullptr;
    std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace pilot
