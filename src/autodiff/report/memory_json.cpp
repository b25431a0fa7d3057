#include "autodiff/report/memory_json.hpp"

#include <nlohmann/json.hpp>

#include "core/memory/device_memory.hpp"
#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad {
namespace {

using Json = nlohmann::json;

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const MemoryUse& use) {
  return {{"closure_bytes", use.closure_bytes},     {"saved_bytes", use.saved_bytes},
          {"exclusive_bytes", use.exclusive_bytes}, {"logical_bytes", use.logical_bytes},
          {"record_bytes", use.record_bytes},       {"formulas", use.formulas}};
}

}  // namespace

std::string detail::valid_utf8(const std::string& text) { return Json::parse(text_of(text)); }

std::string MemoryReport::to_json() const {
  Json report = json_of(*this);
  report["rows"] = report["timeline"] = Json::array();
  report["devices"] = Json::object();
  for (const auto& [device, saved, exclusive] : devices)
    report["devices"][detail::name_of(device)] = {{"saved_bytes", saved},
                                                  {"exclusive_bytes", exclusive}};
  for (const MemoryRow& row : rows) {
    Json& added = report["rows"].emplace_back(json_of(row));
    added.update({{"name", row.name}, {"scope", row.scope}, {"entries", row.entries}});
    added["location"] = row.location;
    added["shape"] = row.shape.has_value()
                         ? Json(std::vector<std::int64_t>(row.shape->begin(), row.shape->end()))
                         : Json();
  }
  for (const MemorySample& sample : timeline) {
    report["timeline"].push_back({{"step", sample.step},
                                  {"is_backward", sample.is_backward},
                                  {"live_bytes", sample.live_bytes},
                                  {"saved_bytes", sample.saved_bytes}});
  }
  return text_of(report);
}

}  // namespace leangrad
