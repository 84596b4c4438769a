// Finding a variable's tuples in a task, and reading the fields that the query uses.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "crosstrace/backend/store.hpp"
#include "crosstrace/backend/tuple.hpp"
#include "crosstrace/query/plan.hpp"

namespace crosstrace::backend {

// Whether events of this shape can give the variable a tuple.
bool selects(const query::Variable& variable, const Shape& shape);

// Where a tuple stands in its task, and what breaks a tie between two.
struct Position {
  NodeIndex node = kNoNode;
  Timestamp time;
  EventId id;
  bool is_linked = false;    // It is of another task, which a link leads to or from.
  double unitary_rate = 0;   // Zero unless unitary sampling chose it.
  bool is_doubtful = false;  // Of a subquery's row: a lost report could have changed it.
};

// For one variable, on one thread. It works out each shape once, so names and keys are not compared for each event.
class Observer {
 public:
  Observer(const query::Variable& variable, const TimeRange& time);

  // Keeps the tuples within the time range that pass the variable's tuple filters. Overwrites its fields in `slots`.
  void observe(const TaskTree& tree, std::span<Value> slots);

  // The same for a subquery's rows, one by one. They must outlive their use.
  void clear();
  void add_row(const Position& position, const query::Row& row, std::span<Value> slots);

  // In causal order.
  std::span<const Position> positions() const { return positions_; }
  // With no tuple, its fields are null.
  void load(std::optional<std::size_t> tuple, std::span<Value> slots) const;

 private:
  struct ShapeFacts {
    bool whole = false;
    bool begin = false;
    bool end = false;
    std::optional<std::size_t> unitary_rate;
    std::vector<std::optional<std::size_t>> positions;  // Of each of the variable's fields.
  };

  const ShapeFacts& facts_of(const Shape& shape);
  std::optional<Tuple> tuple_at(const TaskTree& tree, NodeIndex index);
  void keep_if_wanted(const Position& position, std::span<const Value> slots);
  double unitary_rate_of(const Tuple& tuple);
  void read_fields(const Event* event, std::span<Value> slots);

  const query::Variable& variable_;
  TimeRange time_;
  std::vector<std::optional<StandardField>> standard_;
  absl::node_hash_map<const Shape*, ShapeFacts> shapes_;

  std::vector<Position> positions_;
  std::vector<Value> values_;  // The fields of each tuple in turn.
};

}  // namespace crosstrace::backend
