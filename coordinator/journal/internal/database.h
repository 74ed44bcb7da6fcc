// A thin wrapper around SQLite, with typed rows and statements that are prepared once.
#pragma once

#include <algorithm>
#include <bit>
#include <boost/pfr/core.hpp>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>

#include "coordinator/journal/storage_error.h"

struct sqlite3;
struct sqlite3_blob;
struct sqlite3_stmt;

namespace pilot {

template <typename T>
concept Integral = std::is_integral_v<T> || std::is_enum_v<T>;

/// A narrow row is a tuple of its columns. A wide one is a struct that has a field for each.
template <typename... Columns>
using Row =
    std::conditional_t<(std::is_aggregate_v<Columns> && ...),
                       std::tuple_element_t<0, std::tuple<Columns...>>, std::tuple<Columns...>>;

struct PreparedStatement {
    sqlite3_stmt* handle = nullptr;
    bool is_in_use = false;
};

/// One execution of a prepared statement.
class Statement {
public:
    template <typename... Values>
    explicit Statement(PreparedStatement& prepared, const Values&... values)
        : prepared_(prepared), handle_(prepared.handle) {
        [[maybe_unused]] int index = 0;  // NOLINT(misc-const-correctness): only without values
        (bind(++index, values), ...);
        prepared_.is_in_use = true;
    }
    Statement(const Statement&) = delete;
    Statement& operator=(const Statement&) = delete;
    ~Statement();

    /// Binds the fields of all these structs, one after another.
    template <typename Values>
    void bind_rows(std::span<const Values> rows) {
        int index = 0;
        for (const Values& row : rows)
            boost::pfr::for_each_field(row, [&](const auto& value) { bind(++index, value); });
    }

    /// Moves to the next row, and returns whether there is one.
    bool step();

    template <typename Result>
    Result row() const {
        Result columns{};
        int index = 0;
        if constexpr (std::is_aggregate_v<Result>) {
            boost::pfr::for_each_field(columns, [&](auto& column) { read(index++, column); });
        } else {
            std::apply([&](auto&... column) { (read(index++, column), ...); }, columns);
        }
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

    PreparedStatement& prepared_;
    sqlite3_stmt* handle_;
};

/// The result of a query, to be iterated once.
template <typename Result>
class Rows : Statement {
public:
    using Statement::Statement;

    struct Iterator {
        Rows* rows;
        bool has_row;

        Result operator*() const { return rows->template row<Result>(); }
        void operator++() { has_row = rows->step(); }
        bool operator==(std::default_sentinel_t /*end*/) const { return !has_row; }
    };

    Iterator begin() { return {this, step()}; }
    std::default_sentinel_t end() const { return {}; }
};

/// One value of a row, which is read or written in place. Its row must not change while it is open.
class Blob {
public:
    enum class Access : std::uint8_t { kRead, kWrite };

    Blob(sqlite3* database, const char* table, const char* column, std::uint64_t row,
         Access access);
    Blob(const Blob&) = delete;
    Blob& operator=(const Blob&) = delete;
    ~Blob();

    /// Returns fewer bytes where the value ends.
    std::string read(std::uint64_t offset, std::uint64_t size) const;
    /// Overwrites the value from its start. It cannot grow.
    void write(std::string_view bytes);

private:
    sqlite3* database_;
    sqlite3_blob* handle_ = nullptr;
};

/// A connection that takes no file locks, since shared file systems often lack them. So only the
/// directory's owner may write. Statements are cached by the address of their SQL, which must never
/// change or end.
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

    /// Copies the query's rows into a table of another database, until it meets damage. The query's
    /// first column is the row's id, and is not copied.
    Copied copy_rows(const std::string& query, Database& target, const std::string& table);

    /// Writes a copy, from the files that it has open. There must be no transaction.
    void copy_to(const Path& path);

    /// Reports a value that SQLite finds sound, and that is not.
    [[noreturn]] void fail_for_damage(std::string_view what) const;

    bool is_in_transaction() const;
    /// Whether the transaction has begun to write.
    bool is_writing() const;
    /// How many rows the last statement has inserted, changed or deleted.
    std::uint64_t changed_rows() const;

    Blob blob(const char* table, const char* column, std::uint64_t row,
              Blob::Access access = Blob::Access::kRead) {
        return {handle_, table, column, row, access};
    }

    /// Runs several statements, which take no values.
    void run_script(const std::string& sql);

    template <typename... Values>
    void run(const char* sql, const Values&... values) {
        Statement(prepare(sql), values...).step();
    }

    /// Inserts a row for each struct, many with each statement. The {} in the SQL stands for the
    /// lists of values. The SQL should say OR FAIL, which spares SQLite a log for undoing it.
    template <typename Values>
    void insert(const char* sql, const std::vector<Values>& all) {
        for (std::span<const Values> rest = all; !rest.empty();) {
            const std::size_t count = std::bit_floor(std::min(rest.size(), kMaxRowsAtOnce));
            Statement statement(prepare_insert(sql, boost::pfr::tuple_size_v<Values>, count));
            statement.bind_rows(rest.first(count));
            statement.step();
            rest = rest.subspan(count);
        }
    }

    /// Has the function called with the table's name for each row that is changed from now on,
    /// unless the table is WITHOUT ROWID.
    void on_change(std::function<void(std::string_view)> listener);

    template <typename... Columns, typename... Values>
    Rows<Row<Columns...>> rows(const char* sql, const Values&... values) {
        return Rows<Row<Columns...>>(prepare(sql), values...);
    }

    template <typename... Columns, typename... Values>
    std::optional<Row<Columns...>> first_row(const char* sql, const Values&... values) {
        Statement statement(prepare(sql), values...);
        return statement.step() ? std::optional(statement.row<Row<Columns...>>()) : std::nullopt;
    }

    /// Returns the first row, and throws if there is none.
    template <typename... Columns, typename... Values>
    Row<Columns...> row(const char* sql, const Values&... values) {
        auto found = first_row<Columns...>(sql, values...);
        if (!found) fail_for_missing_row(sql);
        return std::move(*found);
    }

    /// Returns the first row's one column, or nothing if there is no row or it is null.
    template <typename Column, typename... Values>
    std::optional<Column> value(const char* sql, const Values&... values) {
        auto found = first_row<std::optional<Column>>(sql, values...);
        return found ? std::get<0>(std::move(*found)) : std::nullopt;
    }

private:
    template <typename Result>
    friend class Scan;

    static constexpr std::size_t kMaxRowsAtOnce = 32;

    /// Returns a statement that is not in use, so that a query may run while the same one is open.
    PreparedStatement& prepare(const char* sql);
    PreparedStatement& prepare_insert(const char* sql, std::size_t columns, std::size_t rows);
    [[noreturn]] void fail_for_missing_row(const char* sql) const;

    sqlite3* handle_ = nullptr;
    std::unordered_map<const char*, std::forward_list<PreparedStatement>> statements_;
    /// These are the texts of insert(), by their pattern and their number of rows.
    std::map<std::pair<const char*, std::size_t>, std::string> inserts_;
    std::function<void(std::string_view)> on_change_;
};

/// Makes an empty text bind as NULL.
inline std::optional<std::string> unless_empty(const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
}

template <typename Message>
void parse_stored(const std::string& bytes, Message& message) {
    if (!message.ParseFromString(bytes))
        throw StorageError("the journal holds a damaged " + std::string(message.GetTypeName()));
}

template <typename Message>
Message parse_stored(const std::string& bytes) {
    Message message;
    parse_stored(bytes, message);
    return message;
}

}  // namespace pilot
