// Each value of a kernel has a *domain*, the least that it must be computed over. The logarithm of
// a scale for each column needs only the columns, and that of a looked-up weight only the table. A
// value of constants needs no call at all.
#include <algorithm>
#include <map>
#include <optional>

#include "compiler/analysis/work.hpp"
#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/run/script_runner.hpp"
#include "kernel/passes/simplify.hpp"

namespace leangrad::detail {
namespace {

// A smaller kernel is written out whole in a region, which then computes each value once.
constexpr std::int64_t least_hoisted_from = 8;

// What is hoisted is stored, so it must fit a cache, and be much smaller than the kernel.
constexpr std::int64_t most_folded_elements = std::int64_t{1} << 16;
constexpr std::int64_t most_hoisted_elements = std::int64_t{1} << 12;
constexpr std::int64_t least_uses = 4;

// In the units of work_of(), a hoisted value must spare more than it takes to read.
constexpr double to_load = 0.2;
constexpr double to_look_up = 0.5;

struct Domain {
  static constexpr Value no_table = -1;

  AxisSet axes = 0;
  bool is_constant = true;
  // If it is a function of scalars and of lookups at one position, the first of those.
  Value lookup = no_table;
  double work = 0;  // Of the instructions in this domain that lead to it.

  auto key() const { return std::tuple(!is_constant, lookup, axes); }
};

class Hoister {
 public:
  Hoister(Script& script, Step& kernel, std::vector<Step>& before, std::size_t& allowance)
      : script_(script),
        original_(kernel),
        kernel_(kernel),
        before_(before),
        allowance_(allowance) {}

  void run() && {
    expand_formulas();
    find_domains();
    std::map<decltype(Domain().key()), std::vector<Value>> groups;
    for (const Value v : last_in_their_domains()) {
      if (pays(domains_[v])) groups[domains_[v].key()].push_back(v);
    }
    const bool has_fewer_checks = drop_checks_that_hold();
    for (const auto& [key, values] : groups) hoist(values);
    if (has_fewer_checks || !stored_.empty()) original_ = with_stored_values();
    if (original_.writes.empty() && std::ranges::none_of(original_.reads, &Window::is_table))
      check_each_element_once();
  }

 private:
  const Instruction& code(Value v) const { return kernel_.graph.code[v]; }
  const Window& read_of(Value v) const {
    return *std::ranges::find(kernel_.reads, v, &Window::value);
  }

  void expand_formulas() {
    trim(kernel_);
    const Program program(Program::Untyped(), "compile", simplify(kernel_.graph));
    kernel_.graph = program.expanded(0).graph();
    for (std::size_t i = 0; i < kernel_.writes.size(); ++i)
      kernel_.writes[i].value = kernel_.graph.outputs[i];
  }

  Domain domain_of(const Window& read) const {
    Domain domain;
    if (read.is_number()) return domain;
    for (int axis = 0; axis < read.shape.rank(); ++axis)
      domain.axes |= read.shape[axis] > 1 ? 1U << axis : 0;
    domain.is_constant = script_.buffers[read.buffer].origin == Buffer::Origin::constant;
    return domain;
  }

  bool have_one_table_size(Value a, Value b) const {
    const auto last_of = [&](Value v) { return read_of(code(v).operands[2]).number.bits; };
    return code(a).operands[1] == code(b).operands[1] && last_of(a) == last_of(b);
  }

  Domain domain_of(Value v) const {
    if (code(v).opcode() == Opcode::input) return domain_of(read_of(v));
    Domain domain;
    bool is_of_table = true;
    for (const Value operand : code(v).arguments()) {
      const Domain& each = domains_[operand];
      domain.axes |= each.axes;
      domain.is_constant = domain.is_constant && each.is_constant;
      if (domain.lookup == Domain::no_table) domain.lookup = each.lookup;
      is_of_table = is_of_table && (each.lookup == Domain::no_table
                                        ? each.axes == 0
                                        : have_one_table_size(domain.lookup, each.lookup));
    }
    if (!is_of_table || domain.is_constant) domain.lookup = Domain::no_table;
    if (code(v).opcode() == Opcode::lookup && !domain.is_constant && domain.axes != 0)
      return {domain.axes, false, v};
    domain.work = code(v).is_leaf() ? 0 : work_for_each(Graph{{code(v)}, {}, {}});
    for (const Value operand : code(v).arguments())
      domain.work += domains_[operand].key() == domain.key() ? domains_[operand].work : 0;
    return domain;
  }

  void find_domains() {
    for (Value v = 0; v < std::ssize(kernel_.graph.code); ++v) domains_.push_back(domain_of(v));
  }

  // Those that a write, a check or an instruction in another domain uses.
  std::vector<Value> last_in_their_domains() const {
    std::vector<Value> found;
    for (const Window& write : kernel_.writes) found.push_back(write.value);
    for (Value v = 0; v < std::ssize(domains_); ++v) {
      for (const Value operand : code(v).arguments()) {
        if (domains_[operand].key() != domains_[v].key()) found.push_back(operand);
      }
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  Shape space_for(const Domain& domain) const {
    if (domain.lookup != Domain::no_table)
      return read_of(code(domain.lookup).operands[2]).number.bits + 1;
    Shape space = kernel_.space;
    for (int axis = 0; axis < space.rank(); ++axis)
      space[axis] = contains(domain.axes, axis) ? space[axis] : 1;
    return space;
  }

  // Every backend takes the work on scalars out of its loops.
  bool pays(const Domain& domain) const {
    const std::int64_t count = numel_of(space_for(domain));
    if (domain.axes == 0 ||
        domain.work <= (domain.lookup != Domain::no_table ? to_look_up : to_load))
      return false;
    return domain.is_constant
               ? count <= most_folded_elements
               : count <= std::min(most_hoisted_elements, numel_of(kernel_.space) / least_uses);
  }

  // A kernel for some values of one domain, which it does not yet write.
  Step kernel_for(const Domain& domain, const std::vector<Value>& values) const {
    const Shape space = space_for(domain);
    Step made{.kind = Step::Kind::kernel,
              .names = kernel_.names,
              .graph = kernel_.graph,
              .dtype = kernel_.dtype,
              .device = kernel_.device,
              .space = without_unit_axes(space)};
    made.graph.checks.clear();
    for (const Window& read : kernel_.reads)
      made.reads.push_back(domain_of(read).axes == 0 || domain.lookup == Domain::no_table
                               ? aligned(read, space)
                               : read);
    const std::vector<bool> is_needed = needed_for(made.graph, values);
    for (Value v = 0; domain.lookup != Domain::no_table && v < std::ssize(domains_); ++v) {
      if (!is_needed[v] || domains_[v].lookup != v) continue;
      const Window& table = read_of(code(v).operands[0]);
      made.reads.push_back({.buffer = table.buffer,
                            .offset = table.offset,
                            .shape = space,
                            .strides = 1,
                            .value = v});
      made.graph.code[v] = {};
    }
    return made;
  }

  // Runs a kernel that reads only constants.
  std::vector<Tensor> results_of(Step kernel, const std::vector<Value>& values, DType dtype) const {
    Script once;
    const Shape space = kernel.space;
    for (const Value v : values) {
      once.results.push_back(add_buffer(once, space, dtype, kernel.device));
      kernel.writes.emplace_back(once.results.back()).value = v;
    }
    trim(kernel);
    for (Window& read : kernel.reads) {
      if (read.is_number()) continue;
      once.buffers.push_back(script_.buffers[std::exchange(read.buffer, once.buffers.size())]);
    }
    once.steps.push_back(std::move(kernel));
    close_kernels(once);
    assign_buffers(once);
    std::vector<Tensor> results(values.size());
    ScriptRunner(once).run({}, results);
    return results;
  }

  bool drop_checks_that_hold() {
    const auto holds = [&](const Check& check) {
      const Domain& domain = domains_[check.ok];
      const std::int64_t count = numel_of(space_for(domain));
      if (!domain.is_constant || domain.axes == 0 || kernel_.device != cpu() ||
          count > most_folded_elements || std::cmp_greater(count, allowance_))
        return false;
      const std::vector values{check.ok};
      const Tensor flags = results_of(kernel_for(domain, values), values, boolean)[0];
      return std::ranges::count(std::span(data_of<const bool>(flags), count), false) == 0;
    };
    return std::erase_if(kernel_.graph.checks, holds) > 0;
  }

  // The checks that are left may read only what the kernel broadcasts.
  void check_each_element_once() {
    Domain read;
    for (const Window& each : original_.reads) read.axes |= domain_of(each).axes;
    const Shape space = space_for(read);
    for (Window& each : original_.reads) each = aligned(each, space);
    original_.space = without_unit_axes(space);
  }

  void hoist(const std::vector<Value>& values) {
    const Domain domain = domains_[values[0]];
    const Shape space = space_for(domain);
    Step made = kernel_for(domain, values);
    std::vector<Window> stored;
    if (domain.is_constant) {
      const std::size_t bytes = values.size() * bytes_for(numel_of(space), kernel_.dtype);
      if (bytes > allowance_) return;
      allowance_ -= bytes;
      for (const Tensor& each : results_of(std::move(made), values, kernel_.dtype)) {
        script_.buffers.push_back(
            {Buffer::Origin::constant, space, each.dtype(), each.device(), each});
        stored.push_back(whole_of(script_, script_.buffers.size() - 1));
      }
    } else {
      for (const Value v : values) {
        stored.push_back(add_buffer(script_, space, kernel_.dtype, kernel_.device));
        made.writes.emplace_back(aligned(stored.back(), space)).value = v;
      }
      trim(made);
      before_.push_back(std::move(made));
    }
    for (std::size_t i = 0; i < values.size(); ++i) stored_.emplace(values[i], stored[i]);
  }

  // A stored value becomes a read, or a lookup in its table. Such a table gets a new value, so all
  // the instructions are copied after it.
  Step with_stored_values() const {
    Step made = kernel_;
    made.graph.code.clear();
    made.graph.checks.clear();
    made.reads.clear();
    std::vector<Value> renamed;
    for (Value v = 0; v < std::ssize(domains_); ++v) {
      const auto stored = stored_.find(v);
      const bool is_stored = stored != stored_.end();
      const Value lookup = is_stored ? domains_[v].lookup : Domain::no_table;
      Instruction copy = code(lookup != Domain::no_table ? lookup : v);
      for (int i = 0; i < copy.function->arity; ++i) copy.operands[i] = renamed[copy.operands[i]];
      if (lookup != Domain::no_table) {
        copy.operands[0] =
            load(made, aligned({.buffer = stored->second.buffer, .is_table = true}, made.space));
      } else if (is_stored || copy.opcode() == Opcode::input) {
        renamed.push_back(load(made, is_stored ? aligned(stored->second, made.space) : read_of(v)));
        continue;
      }
      renamed.push_back(made.graph.append(copy));
    }
    copy_checks(kernel_, renamed, made);
    for (Window& write : made.writes) write.value = renamed[write.value];
    trim(made);
    return made;
  }

  Script& script_;
  Step& original_;
  Step kernel_;  // The same, without formulas.
  std::vector<Step>& before_;
  std::size_t& allowance_;
  std::vector<Domain> domains_;
  std::map<Value, Window> stored_;
};

}  // namespace

void hoist_within_kernels(Script& script, std::size_t bytes) {
  std::vector<Step> steps;
  for (Step& step : script.steps) {
    const auto is_narrower = [&](const Window& read) {
      return !read.is_number() &&
             (read.is_table || (numel_of(read.shape) > 1 &&
                                (read.shape != step.space ||
                                 script.buffers[read.buffer].origin == Buffer::Origin::constant)));
    };
    if (step.is_kernel() && is_floating_point(step.dtype) &&
        numel_of(step.space) >= least_hoisted_from && std::ranges::any_of(step.reads, is_narrower))
      Hoister(script, step, steps, bytes).run();
    if (!step.is_kernel() || step.operands() > 0) steps.push_back(std::move(step));
  }
  script.steps = std::move(steps);
}

}  // namespace leangrad::detail
