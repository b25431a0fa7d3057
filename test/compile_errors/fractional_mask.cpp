// Expected: (no matching|cannot convert|no viable)
#include <leangrad/leangrad.hpp>

int main() { leangrad::distributions::Normal(0.0, 1.0).mask(0.5); }
