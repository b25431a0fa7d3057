#include "leangrad/autodiff/memory_report.hpp"

#include <algorithm>
#include <array>
#include <ostream>
#include <set>

#include "autodiff/report/audit.hpp"
#include "autodiff/report/row_label.hpp"
#include "core/memory/device_memory.hpp"
#include "core/text.hpp"

namespace leangrad {
namespace {

// A name, five figures and a location.
using Line = std::array<std::string, 7>;

std::string with_commas(std::size_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

Line line_of(const std::string& name, const MemoryUse& use, const std::string& location = {}) {
  return {name,
          with_commas(use.record_bytes),
          with_commas(use.closure_bytes),
          with_commas(use.saved_bytes),
          with_commas(use.exclusive_bytes),
          with_commas(use.logical_bytes),
          location};
}

// Merges the rows whose `key` is equal. A group keeps a shape or a location that they all have.
MemoryReport grouped(MemoryReport report, std::string MemoryRow::*key) {
  std::map<std::string, MemoryRow> groups;
  for (const MemoryRow& row : report.rows) {
    const auto [found, is_new] = groups.try_emplace(row.*key);
    MemoryRow& group = found->second;
    group.entries = (is_new ? 0 : group.entries) + row.entries;
    group.shape = is_new || group.shape == row.shape ? row.shape : std::nullopt;
    group.location = is_new || group.location == row.location ? row.location : std::string();
    group.*key = row.*key;
    group += row;
  }
  report.rows.clear();
  for (auto& group : groups) report.rows.push_back(std::move(group.second));
  detail::sort_largest_first(report.rows);
  return report;
}

}  // namespace

std::string detail::row_label(const MemoryRow& row) {
  std::string label = row.scope;
  label.append(row.scope.empty() || row.name.empty() ? "" : "/").append(row.name);
  if (label.empty()) label = "(no scope)";
  if (row.shape.has_value()) label.append(text_of(' ', *row.shape));
  std::string counts = row.entries != 1 ? text_of(with_commas(row.entries), " entries") : "";
  if (row.formulas != 0) {
    counts.append(text_of(counts.empty() ? "" : ", ", with_commas(row.formulas),
                          row.formulas == 1 ? " formula" : " formulas"));
  }
  if (!counts.empty()) label.append(" (").append(counts).append(")");
  return label;
}

std::string detail::short_location(const MemoryRow& row) {
  return row.location.substr(row.location.rfind('/') + 1);
}

DeviceUse MemoryReport::on(Device device) const {
  const auto found = std::ranges::find(devices, device, &DeviceUse::device);
  return found != devices.end() ? *found : DeviceUse{device};
}

MemoryReport MemoryReport::by_operation() const { return grouped(*this, &MemoryRow::name); }

MemoryReport MemoryReport::by_scope() const {
  MemoryReport report = grouped(*this, &MemoryRow::scope);
  for (MemoryRow& row : report.rows) row.shape.reset();
  return report;
}

MemoryReport MemoryReport::by_location() const {
  std::map<std::string, std::set<std::string>> operations;
  for (const MemoryRow& row : rows) operations[row.location].insert(row.name);
  MemoryReport report = grouped(*this, &MemoryRow::location);
  for (MemoryRow& row : report.rows) {
    for (const std::string& name : operations[row.location])
      row.name.append(row.name.empty() ? "" : ", ").append(name);
  }
  return report;
}

MemoryUse& MemoryUse::operator+=(const MemoryUse& other) {
  closure_bytes += other.closure_bytes;
  saved_bytes += other.saved_bytes;
  exclusive_bytes += other.exclusive_bytes;
  // Broadcast views can stand for more bytes than any integer holds.
  logical_bytes += std::min(other.logical_bytes, SIZE_MAX - logical_bytes);
  record_bytes += other.record_bytes;
  formulas += other.formulas;
  return *this;
}

std::ostream& operator<<(std::ostream& out, const MemoryReport& report) {
  std::vector<Line> lines = {
      {"operation", "record B", "closure B", "storage B", "exclusive B", "logical B"}};
  for (const MemoryRow& row : report.rows) {
    lines.push_back(line_of(detail::row_label(row), row, detail::short_location(row)));
    if (!row.location.empty()) lines.front().back() = "location";
  }
  lines.push_back(line_of("total", report));
  for (const auto& [device, saved, exclusive] : report.devices) {
    if (report.devices.size() == 1 && device == cpu()) break;
    lines.push_back({"on " + detail::name_of(device), "-", "-", with_commas(saved),
                     with_commas(exclusive), "-"});
  }

  std::array<std::size_t, std::tuple_size_v<Line>> widths = {};
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  for (const Line& line : lines) {
    std::string text = line[0] + std::string(widths[0] - line[0].size(), ' ');
    for (std::size_t i = 1; i + 1 < line.size(); ++i) {
      text.append(widths[i] + 2 - line[i].size(), ' ').append(line[i]);
    }
    if (!line.back().empty()) text.append("  ").append(line.back());
    out << text << '\n';
  }
  return out;
}

}  // namespace leangrad
