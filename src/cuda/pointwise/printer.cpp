#include "cuda/pointwise/printer.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "core/memory/storage.hpp"
#include "core/text.hpp"
#include "cuda/pointwise/expressions.hpp"
#include "cuda/pointwise/schedule.hpp"

namespace leangrad::detail::gpu {
namespace {

using Role = Variant::Role;

// A thread has 255 registers, and an f64 takes two. Functions and addresses need some as well.
constexpr std::size_t most_uncrowded_values = 40;
constexpr std::size_t most_hoisted_values = 64;

const char* type_of(DType dtype) {
  constexpr std::array<const char*, dtype_count> names = {"unsigned char", "long long", "float",
                                                          "double", "unsigned char"};
  return names[static_cast<std::size_t>(dtype)];
}

// In the source, p3 is operand 3 and v3 is value 3 of the graph. k0 and s0 are the indices along
// the first kept and the first swept axis, and j0 is a copy of k0.
//
// A kernel is crowded if it would hold many values at once. Then its steps are reordered, and its
// loop reads each argument and finds each address only where it needs them.
class Printer {
 public:
  Printer(const Graph& graph, const Variant& variant)
      : graph_(graph),
        variant_(variant),
        operands_(variant.operands),
        is_table_(graph.code.size()) {
    for (std::size_t c = 0; variant.checks && c < graph.checks.size(); ++c)
      results_.push_back({operands_.size() + c, {graph.checks[c].ok, graph.checks[c].active}});
    for (std::size_t p = graph.inputs; p < operands_.size(); ++p) {
      if (operands_[p].role != Role::skipped) results_.push_back({p, {value_of(p)}});
      if (operands_[p].role == Role::folded) folded_.push_back(p);
    }
    for (const Instruction& instruction : graph.code) {
      const auto varies = [&](Value v) -> bool { return varies_[v]; };
      varies_.push_back(varies_.size() < graph.inputs
                            ? operands_[varies_.size()].moves()
                            : std::ranges::any_of(instruction.arguments(), varies));
      if (instruction.opcode() == Opcode::lookup) is_table_[instruction.operands[0]] = true;
    }
    list_fields();
    share_out_values();
  }

  std::string print() && {
    print_declarations();
    open(is_crowded_ ? "CROWDED_KERNEL(Arguments)" : "KERNEL(Arguments)");
    print_place_of_thread();
    print_steps(before_loop_);
    for (const std::size_t p : folded_) line(total_type(), " total", p, " = ", identity(), ";");
    if (variant_.checks) line("int failed = 0;");
    print_loop();
    if (variant_.checks) line("if (failed) store(a.failed, 1);");
    for (const std::size_t p : folded_) {
      line("if (block_fold(&total", p, ", ", fold(), ", a.width, a.step) && is_inside)");
      line("  store(", field("p", p), " + split * a.kept + ", offset_of(p), ", ",
           converted(p, text_of("total", p)), ");");
    }
    close();
    return std::move(source_);
  }

 private:
  // What the loop does with its values. The checks are numbered after the operands.
  struct Result {
    std::size_t operand;
    std::vector<Value> reads;
  };

  // Some values, and then any results, with a step of the schedule for each.
  struct Steps {
    std::vector<std::size_t> values;
    std::span<const Result> results;
    Schedule schedule;
  };

  struct Field {
    std::string type, name;
  };

  template <class... Parts>
  void line(const Parts&... parts) {
    source_.append(2 * depth_, ' ').append(text_of(parts..., '\n'));
  }
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., " {");
    ++depth_;
  }
  void close(const char* text = "}") {
    --depth_;
    line(text);
  }

  Value value_of(std::size_t output) const { return graph_.outputs[output - graph_.inputs]; }
  bool is_integer() const { return variant_.dtype == i64; }
  const char* total_type() const { return type_of(is_integer() ? i64 : f64); }

  std::string fold() const {
    constexpr std::array names = {"sum", "product", "minimum", "maximum"};
    return text_of(is_integer() ? "integer_" : "real_", names[static_cast<int>(variant_.fold)]);
  }
  const char* identity() const {
    constexpr std::array reals = {"0", "1", "infinity", "-infinity"};
    constexpr std::array integers = {"0", "1", "0x7FFFFFFFFFFFFFFF", "-0x7FFFFFFFFFFFFFFF - 1"};
    return (is_integer() ? integers : reals)[static_cast<int>(variant_.fold)];
  }

  // Those take no registers, so they are written wherever they are read.
  bool is_argument(std::size_t v) const {
    return v < graph_.inputs ? is_table_[v] || operands_[v].role == Role::number
                             : graph_.code[v].opcode() == Opcode::constant;
  }

  // The loop computes all that its results need, except for the values that it is `given`.
  // It returns how many of those it holds.
  template <class Given>
  std::size_t split_at(Given given) {
    std::vector<bool> is_inside(graph_.code.size());
    for (const Result& result : results_) {
      for (const Value v : result.reads) is_inside[v] = true;
    }
    std::vector<Value> held;
    for (std::size_t v = graph_.code.size(); v-- > 0;) {
      if (!is_inside[v] || is_argument(v)) continue;
      if (!varies_[v] && given(v)) {
        is_inside[v] = false;
        held.push_back(static_cast<Value>(v));
      } else {
        for (const Value argument : graph_.code[v].arguments()) is_inside[argument] = true;
      }
    }
    before_loop_ = steps_for(needed_for(graph_, held), {}, held);
    in_loop_ = steps_for(is_inside, results_, {});
    return held.size();
  }

  Steps steps_for(const std::vector<bool>& is_wanted, std::span<const Result> results,
                  const std::vector<Value>& kept) const {
    Steps steps{{}, results, {}};
    std::vector<std::size_t> step_of(graph_.code.size());
    const auto add = [&](std::span<const Value> values) {
      Schedule::Order reads;
      for (const Value v : values) {
        if (is_wanted[v] && !is_argument(v)) reads.push_back(step_of[v]);
      }
      return steps.schedule.add(std::move(reads));
    };
    for (std::size_t v = 0; v < graph_.code.size(); ++v) {
      if (!is_wanted[v] || is_argument(v)) continue;
      steps.values.push_back(v);
      step_of[v] = add(graph_.code[v].arguments());
    }
    for (const Result& result : results) {
      // A store must follow the loads of what it overwrites.
      std::vector<Value> reads = result.reads;
      for (std::size_t p = 0; p < graph_.inputs; ++p) {
        if (operands_[p].overwritten_by == result.operand) reads.push_back(static_cast<Value>(p));
      }
      add(reads);
    }
    add(kept);
    return steps;
  }

  void share_out_values() {
    const auto live_in = [](const Steps& steps) {
      return steps.schedule.most_live(steps.schedule.as_added());
    };
    const std::size_t held = split_at([](std::size_t /*v*/) { return true; });
    const std::size_t arrays = std::ranges::count_if(operands_, &Variant::Operand::is_array);
    is_crowded_ = !in_memory_.empty() || live_in(before_loop_) > most_uncrowded_values ||
                  live_in(in_loop_) + held + folded_.size() + arrays / 2 > most_uncrowded_values;
    // Loads and cheap arithmetic cost less to repeat than to spill.
    if (held > most_hoisted_values)
      split_at([&](std::size_t v) { return is_costly(graph_.code[v].opcode()); });
  }

  void list_fields() {
    const auto add_axes = [&](const std::string& stem, bool with_swept) {
      for (std::size_t axis = 0; axis < variant_.kept_rank; ++axis)
        fields_.push_back({"long long", text_of(stem, "_k", axis)});
      for (std::size_t axis = 0; with_swept && axis < variant_.swept_rank; ++axis)
        fields_.push_back({"long long", text_of(stem, "_s", axis)});
    };
    for (const char* name : {"kept", "swept", "lanes", "width", "step", "splits"})
      fields_.push_back({"long long", name});
    fields_.push_back({"int*", "failed"});
    add_axes("size", true);
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      if (operands_[p].role == Role::number) fields_.push_back({"T", text_of("p", p)});
      if (!operands_[p].is_array()) continue;
      fields_.push_back({text_of(type_of(operands_[p].dtype), "*"), text_of("p", p)});
      add_axes(text_of("p", p), operands_[p].moves() && !variant_.is_flat);
    }
    for (std::size_t v = 0; v < graph_.code.size(); ++v) {
      if (graph_.code[v].opcode() == Opcode::constant && !is_literal(graph_.code[v]))
        fields_.push_back({"T", text_of("v", v)});
    }
    if (fields_.size() <= most_argument_words) return;
    for (std::size_t i = most_argument_words - 1; i < fields_.size(); ++i)
      in_memory_.insert(fields_[i].name);
  }

  template <class... Parts>
  std::string field(const Parts&... parts) const {
    const std::string name = text_of(parts...);
    return in_memory_.contains(name) ? "load(&rest->" + name + ")" : "a." + name;
  }

  void print_declarations() {
    const auto has_special = [&](const Steps& steps) {
      return std::ranges::any_of(
          steps.values, [&](std::size_t v) { return is_special(graph_.code[v].opcode()); });
    };
    line("#include \"cuda/device/folds.hpp\"");
    if (has_special(before_loop_) || has_special(in_loop_))
      line("#include \"cuda/device/special.hpp\"");
    line("USING_LEANGRAD");
    line("typedef ", type_of(variant_.dtype), " T;");
    line("typedef ", variant_.is_wide ? "long long" : "int", " Offset;");
    line("typedef unsigned ", variant_.is_wide ? "long long" : "int", " Count;");
    if (!in_memory_.empty()) {
      open_struct(std::span(fields_).last(in_memory_.size()));
      close("} Rest;");
    }
    open_struct(std::span(fields_).first(fields_.size() - in_memory_.size()));
    if (!in_memory_.empty()) line("const Rest* rest;");
    close("} Arguments;");
  }

  void open_struct(std::span<const Field> fields) {
    open("typedef struct");
    for (const auto& [type, name] : fields) {
      const bool is_half = type == "T" && variant_.dtype == f32;
      line(type, ' ', name, is_half ? ", after_" + name : "", ";");
    }
  }

  void print_place_of_thread() {
    if (variant_.kept_rank == 0) {
      line("const Count split = blockIdx.x, member = threadIdx.x;");
    } else {
      line("const unsigned step = a.step, width = a.width, splits = a.splits;");
      line("const Count split = blockIdx.x % splits, member = threadIdx.x / step % width;");
      line("const Count lane = threadIdx.x % step + threadIdx.x / (step * width) * step;");
      line("const Count place = (Count)(blockIdx.x / splits) * (Count)a.lanes + lane;");
    }
    line("const int is_inside = ", variant_.kept_rank == 0 ? "1;" : "place < (Count)a.kept;");
    if (variant_.kept_rank > 0) print_indices('k', variant_.kept_rank, "(is_inside ? place : 0)");
    if (is_crowded_) return print_origin("0");
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      if (operands_[p].is_array())
        line("const Offset at", p, " = 0", steps_along('k', variant_.kept_rank, p), ";");
    }
  }

  // The compiler cannot tell that the loop's `zero` is one, so it hoists nothing that depends on
  // it.
  void print_origin(const char* zero) {
    line("const Count zero = ", zero, ";");
    if (!in_memory_.empty()) line("const Rest* rest = a.rest + zero;");
    for (std::size_t axis = 0; axis < variant_.kept_rank; ++axis)
      line("const Count j", axis, " = k", axis, " | zero;");
  }

  void print_indices(char kind, std::size_t rank, const char* position) {
    line("Count ", kind, "0 = ", position, ";");
    for (std::size_t axis = rank - 1; axis > 0; --axis) {
      line("const Count ", kind, axis, " = ", kind, "0 % (Count)a.size_", kind, axis, ";");
      line(kind, "0 /= (Count)a.size_", kind, axis, ";");
    }
  }

  std::string steps_along(char kind, std::size_t rank, std::size_t p) const {
    std::string sum;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      sum += text_of(" + (Offset)", is_crowded_ && kind == 'k' ? 'j' : kind, axis, " * (Offset)",
                     field("p", p, '_', kind, axis));
    }
    return sum;
  }

  std::string offset_of(std::size_t p) const {
    std::string sum = text_of("at", p);
    if (is_crowded_)
      sum = (operands_[p].moves() ? "0" : "(Offset)zero") + steps_along('k', variant_.kept_rank, p);
    if (operands_[p].moves())
      sum += variant_.is_flat ? " + (Offset)s0" : steps_along('s', variant_.swept_rank, p);
    return "(" + sum + ")";
  }

  std::string loaded(std::size_t p) const {
    const std::string at = offset_of(p);
    const bool may_move = is_crowded_ && operands_[p].overwritten_by == 0;
    const std::string start = text_of(may_move ? "load_unchanged(" : "load(", field("p", p), " + ");
    if (operands_[p].dtype != packed_bits) return text_of(start, at, ")");
    return text_of(start, "(", at, " >> 3)) & 1 << (", at, " & 7)");
  }

  void print_loop() {
    line("const Count stride = (Count)a.splits * (Count)a.width, end = is_inside ? a.swept : 0;");
    if (is_crowded_) line("#pragma unroll 1");
    open("for (Count first = split * (Count)a.width + member; first < end; first += ",
         is_crowded_ ? 1 : variant_.unroll, " * stride)");
    if (is_crowded_) {
      print_origin("first >> (8 * sizeof first - 1)");
      print_indices('s', variant_.swept_rank, "first");
      print_steps(in_loop_);
    } else {
      print_rounds();
    }
    close();
  }

  // Stores cannot be told apart from later loads, so all the loads of a round come first.
  void print_rounds() {
    std::vector<std::size_t> inputs;
    for (const std::size_t v : in_loop_.values) {
      if (v < graph_.inputs) inputs.push_back(v);
    }
    for (const std::size_t p : inputs)
      line(type_of(operands_[p].dtype), " x", p, "[", variant_.unroll, "];");
    open_round();
    for (const std::size_t p : inputs) line("x", p, "[u] = ", loaded(p), ";");
    close();
    open_round();
    print_steps(in_loop_);
    close();
  }

  void open_round() {
    line("#pragma unroll");
    open("for (int u = 0; u < ", variant_.unroll, "; ++u) if (first + u * stride < end)");
    print_indices('s', variant_.swept_rank, "first + u * stride");
  }

  void print_steps(const Steps& steps) {
    const Schedule::Order order = is_crowded_ ? steps.schedule.frugal() : steps.schedule.as_added();
    // compile_kernels judges a spill by this.
    if (is_crowded_) line("// ", steps.schedule.most_live(order), " values are live.");
    for (const std::size_t i : order) {
      if (i < steps.values.size()) {
        const std::size_t v = steps.values[i];
        line("const T v", v, " = ", v < graph_.inputs ? input(v) : computed(v), ";");
      } else if (const std::size_t r = i - steps.values.size(); r < steps.results.size()) {
        print_result(steps.results[r]);
      }
    }
  }

  std::string name_of(std::size_t v) const {
    if (!is_argument(v)) return text_of("v", v);
    if (v < graph_.inputs) return field("p", v);
    const Instruction& constant = graph_.code[v];
    return is_literal(constant) ? text_of("(T)", constant.constant.real()) : field("v", v);
  }

  std::string input(std::size_t p) const {
    const std::string element = varies_[p] && !is_crowded_ ? text_of("x", p, "[u]") : loaded(p);
    return unpacked(operands_[p].dtype) == boolean ? text_of("(", element, ") != 0") : element;
  }

  std::string computed(std::size_t v) const {
    const Instruction& instruction = graph_.code[v];
    std::vector<std::string> arguments;
    for (const Value argument : instruction.arguments()) arguments.push_back(name_of(argument));
    return expression_for(instruction.opcode(), variant_.dtype, arguments);
  }

  std::string converted(std::size_t p, const std::string& value) const {
    const DType dtype = unpacked(operands_[p].dtype);
    return dtype == boolean ? value + " != 0" : text_of("(", type_of(dtype), ")", value);
  }

  void print_result(const Result& result) {
    const std::size_t p = result.operand;
    const std::string value = name_of(result.reads[0]);
    if (p >= operands_.size()) {
      line("failed |= (", name_of(result.reads[1]), " != 0) & (", value, " == 0);");
      if (is_crowded_) line("settle(&failed);");
      return;
    }
    if (operands_[p].role == Role::folded)
      return line("total", p, " = ", fold(), "(total", p, ", ", value, ");");
    const std::string start = field("p", p), element = converted(p, value);
    if (operands_[p].dtype != packed_bits)
      return line("store(", start, " + ", offset_of(p), ", ", element, ");");
    // The bits of a tile, or of one turn of a loop, may start within a word.
    const std::string skew = text_of("((long long)", start, " & 3)");
    line("store_bit(", start, " - ", skew, ", 8 * ", skew, " + ", offset_of(p), ", ", element,
         ");");
  }

  const Graph& graph_;
  const Variant& variant_;
  const std::vector<Variant::Operand>& operands_;
  std::vector<std::size_t> folded_;
  std::vector<bool> varies_, is_table_;
  std::vector<Result> results_;
  std::vector<Field> fields_;
  std::set<std::string> in_memory_;  // The fields that do not fit the arguments.
  Steps before_loop_, in_loop_;
  bool is_crowded_ = false;
  std::string source_;
  std::size_t depth_ = 0;
};

}  // namespace

bool is_literal(const Instruction& constant) {
  return constant.constant.bits == 0 || constant.constant.real() == 1;
}

std::string print_kernel(const Graph& graph, const Variant& variant) {
  return Printer(graph, variant).print();
}

}  // namespace leangrad::detail::gpu
