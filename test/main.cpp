#define BOOST_TEST_MODULE leangrad
#define BOOST_TEST_NO_MAIN

#include <iostream>

#include <leangrad/leangrad.hpp>

#include "support.hpp"

int main(int argc, char** argv) {
  const leangrad::DeviceScope scope(is_run_on_gpu() ? leangrad::cuda(0) : leangrad::cpu());
  try {
    leangrad::instruction_set();
  } catch (const leangrad::DeviceError& error) {
    std::cout << "Skipped: " << error.what() << '\n';
    return 77;
  }
  return boost::unit_test::unit_test_main(init_unit_test, argc, argv);
}
