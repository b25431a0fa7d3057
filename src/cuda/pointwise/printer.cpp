#include "cuda/pointwise/printer.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/memory/storage.hpp"
#include "core/text.hpp"
#include "cuda/pointwise/expressions.hpp"

namespace leangrad::detail::gpu {
namespace {

using Role = Variant::Role;

const char* type_of(DType dtype) {
  constexpr std::array<const char*, dtype_count> names = {"unsigned char", "long long", "float",
                                                          "double", "unsigned char"};
  return names[static_cast<std::size_t>(dtype)];
}

// In the source, p3 is operand 3 and v3 is value 3 of the graph. k0 and s0 are the indices along
// the first kept and the first swept axis.
class Printer {
 public:
  Printer(const Graph& graph, const Variant& variant)
      : graph_(graph),
        variant_(variant),
        operands_(variant.operands),
        is_table_(graph.code.size()) {
    std::vector<Value> roots;
    for (std::size_t p = graph.inputs; p < operands_.size(); ++p) {
      if (operands_[p].role != Role::skipped) roots.push_back(value_of(p));
      if (operands_[p].role == Role::folded) folded_.push_back(p);
    }
    for (const Check& check : checks()) roots.insert(roots.end(), {check.ok, check.active});
    is_needed_ = needed_for(graph, roots);
    for (const Instruction& instruction : graph.code) {
      const auto varies = [&](Value v) -> bool { return varies_[v]; };
      varies_.push_back(varies_.size() < graph.inputs
                            ? operands_[varies_.size()].moves()
                            : std::ranges::any_of(instruction.arguments(), varies));
      if (instruction.opcode() == Opcode::lookup) is_table_[instruction.operands[0]] = true;
    }
  }

  std::string print() && {
    print_declarations();
    open("KERNEL(Arguments)");
    print_place_of_thread();
    print_values(false);
    for (const std::size_t p : folded_) line(total_type(), " total", p, " = ", identity(), ";");
    if (variant_.checks) line("int failed = 0;");
    print_loop();
    if (variant_.checks) line("if (failed) store(a.failed, 1);");
    for (const std::size_t p : folded_) {
      line("if (block_fold(&total", p, ", ", fold(), ", a.width, a.step) && is_inside)");
      line("  store(a.p", p, " + split * a.kept + at", p, ", ", converted(p, text_of("total", p)),
           ");");
    }
    close();
    return std::move(source_);
  }

 private:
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
  std::span<const Check> checks() const {
    return std::span(graph_.checks).first(variant_.checks ? graph_.checks.size() : 0);
  }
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

  void print_declarations() {
    bool has_special = false;
    for (std::size_t v = 0; v < graph_.code.size(); ++v)
      has_special = has_special || (is_needed_[v] && is_special(graph_.code[v].opcode()));
    line("#include \"cuda/device/folds.hpp\"");
    if (has_special) line("#include \"cuda/device/special.hpp\"");
    line("USING_LEANGRAD");
    line("typedef ", type_of(variant_.dtype), " T;");
    line("typedef ", variant_.is_wide ? "long long" : "int", " Offset;");
    line("typedef unsigned ", variant_.is_wide ? "long long" : "int", " Count;");
    open("typedef struct");
    line("long long kept, swept, lanes, width, step, splits;");
    line("int* failed;");
    print_fields("size", true);
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      if (operands_[p].role == Role::number) line(total_type(), " p", p, ";");
      if (!operands_[p].is_array()) continue;
      line(type_of(operands_[p].dtype), "* p", p, ";");
      print_fields(text_of("p", p), operands_[p].moves() && !variant_.is_flat);
    }
    for (std::size_t v = 0; v < graph_.code.size(); ++v) {
      if (graph_.code[v].opcode() == Opcode::constant && !is_literal(graph_.code[v]))
        line(total_type(), " v", v, ";");
    }
    close("} Arguments;");
  }

  void print_fields(const std::string& stem, bool with_swept) {
    for (std::size_t axis = 0; axis < variant_.kept_rank; ++axis)
      line("long long ", stem, "_k", axis, ";");
    for (std::size_t axis = 0; with_swept && axis < variant_.swept_rank; ++axis)
      line("long long ", stem, "_s", axis, ";");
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
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      if (operands_[p].is_array())
        line("const Offset at", p, " = 0", steps_along('k', variant_.kept_rank, p), ";");
    }
  }

  void print_indices(char kind, std::size_t rank, const char* position) {
    line("Count ", kind, "0 = ", position, ";");
    for (std::size_t axis = rank - 1; axis > 0; --axis) {
      line("const Count ", kind, axis, " = ", kind, "0 % (Count)a.size_", kind, axis, ";");
      line(kind, "0 /= (Count)a.size_", kind, axis, ";");
    }
  }

  static std::string steps_along(char kind, std::size_t rank, std::size_t p) {
    std::string sum;
    for (std::size_t axis = 0; axis < rank; ++axis)
      sum += text_of(" + (Offset)", kind, axis, " * (Offset)a.p", p, '_', kind, axis);
    return sum;
  }

  std::string offset_of(std::size_t p) const {
    if (!operands_[p].moves()) return text_of("at", p);
    return text_of("(at", p,
                   variant_.is_flat ? " + (Offset)s0" : steps_along('s', variant_.swept_rank, p),
                   ")");
  }

  std::string loaded(std::size_t p) const {
    const std::string at = offset_of(p);
    if (operands_[p].dtype != packed_bits) return text_of("load(a.p", p, " + ", at, ")");
    return text_of("load(a.p", p, " + (", at, " >> 3)) & 1 << (", at, " & 7)");
  }

  // Stores cannot be told apart from later loads, so all the loads of a round come first.
  void print_loop() {
    line("const Count stride = (Count)a.splits * (Count)a.width, end = is_inside ? a.swept : 0;");
    open("for (Count first = split * (Count)a.width + member; first < end; first += ",
         variant_.unroll, " * stride)");
    std::vector<std::size_t> inputs;
    for (std::size_t p = 0; p < graph_.inputs; ++p) {
      if (is_needed_[p] && varies_[p] && !is_table_[p]) inputs.push_back(p);
    }
    for (const std::size_t p : inputs)
      line(type_of(operands_[p].dtype), " x", p, "[", variant_.unroll, "];");
    open_round();
    for (const std::size_t p : inputs) line("x", p, "[u] = ", loaded(p), ";");
    close();
    open_round();
    print_values(true);
    print_results();
    close();
    close();
  }

  void open_round() {
    line("#pragma unroll");
    open("for (int u = 0; u < ", variant_.unroll, "; ++u) if (first + u * stride < end)");
    print_indices('s', variant_.swept_rank, "first + u * stride");
  }

  void print_values(bool varying) {
    for (std::size_t v = 0; v < graph_.code.size(); ++v) {
      if (!is_needed_[v] || varies_[v] != varying) continue;
      if (is_table_[v]) {
        line("const T* v", v, " = a.p", v, ";");
      } else {
        line("const T v", v, " = ", v < graph_.inputs ? input(v) : computed(v), ";");
      }
    }
  }

  std::string input(std::size_t p) const {
    if (operands_[p].role == Role::number) return text_of("a.p", p);
    const std::string element = varies_[p] ? text_of("x", p, "[u]") : loaded(p);
    return unpacked(operands_[p].dtype) == boolean ? text_of("(", element, ") != 0") : element;
  }

  std::string computed(std::size_t v) const {
    const Instruction& instruction = graph_.code[v];
    if (instruction.opcode() == Opcode::constant)
      return is_literal(instruction) ? text_of(instruction.constant.real()) : text_of("a.v", v);
    std::vector<std::string> arguments;
    for (const Value argument : instruction.arguments())
      arguments.push_back(text_of("v", argument));
    return expression_for(instruction.opcode(), variant_.dtype, arguments);
  }

  std::string converted(std::size_t p, const std::string& value) const {
    const DType dtype = unpacked(operands_[p].dtype);
    return dtype == boolean ? value + " != 0" : text_of("(", type_of(dtype), ")", value);
  }

  void print_results() {
    for (const Check& check : checks())
      line("failed |= (v", check.active, " != 0) & (v", check.ok, " == 0);");
    for (std::size_t p = graph_.inputs; p < operands_.size(); ++p) {
      const std::string value = text_of("v", value_of(p));
      if (operands_[p].role == Role::folded)
        line("total", p, " = ", fold(), "(total", p, ", ", value, ");");
      if (operands_[p].role != Role::stored) continue;
      const bool packs = operands_[p].dtype == packed_bits;
      line(packs ? "store_bit" : "store", "(a.p", p, packs ? ", " : " + ", offset_of(p), ", ",
           converted(p, value), ");");
    }
  }

  const Graph& graph_;
  const Variant& variant_;
  const std::vector<Variant::Operand>& operands_;
  std::vector<std::size_t> folded_;
  std::vector<bool> is_needed_, varies_, is_table_;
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
