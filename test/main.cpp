#define BOOST_TEST_MODULE leangrad
#define BOOST_TEST_NO_MAIN
#include <iostream>

#include <boost/test/unit_test.hpp>
#include <leangrad/leangrad.hpp>

int main(int argc, char** argv) {
  try {
    leangrad::instruction_set();
  } catch (const leangrad::DeviceError& error) {
    std::cout << "Skipped: " << error.what() << '\n';
    return 77;
  }
  return boost::unit_test::unit_test_main(init_unit_test, argc, argv);
}
